package notify

import (
	"net"
	"testing"

	"github.com/eclipse/paho.golang/packets"
)

// serveMQTT plays a broker for one connection, and returns what was published when the client ends it.
func serveMQTT(conn net.Conn) (published []string) {
	defer func() { _ = conn.Close() }()
	for {
		packet, err := packets.ReadPacket(conn)
		if err != nil {
			return published
		}
		switch content := packet.Content.(type) {
		case *packets.Connect:
			_, _ = packets.NewControlPacket(packets.CONNACK).WriteTo(conn)
		case *packets.Pingreq:
			_, _ = packets.NewControlPacket(packets.PINGRESP).WriteTo(conn)
		case *packets.Publish:
			published = append(published, content.Topic+": "+string(content.Payload))
		}
	}
}

// A connection that was kept would be dead by the time of a later notice.
func TestMQTTGetsAConnectionForEachNotice(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	connections := make(chan []string, 2)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			connections <- serveMQTT(conn)
		}
	}()
	to := configured(t, &shoutrrrNotifier{urls: "mqtt://" + listener.Addr().String() + "/skeg/deploys"})

	for range 2 {
		check(t, sendOnce(t, to, ""))
		published := <-connections
		if len(published) != 1 {
			t.Fatalf("got %q, want one message", published)
		}
		contains(t, published[0], "skeg/deploys: ✅ Updated: shop/web\n")
	}
}
