package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestAReceiverIsJudgedByTheCountersOfAllReplicas(t *testing.T) {
	replica := func(delivered, refused, failures int) string {
		return fmt.Sprintf("skeg_notifications_total{receiver=\"slack\",result=\"delivered\"} %d\n"+
			"skeg_notifications_total{receiver=\"slack\",result=\"refused\"} %d\n"+
			"skeg_notification_errors_total{receiver=\"slack\"} %d\n", delivered, refused, failures)
	}
	for metrics, want := range map[string]checkResult{
		"go_goroutines 12\n":                resultWarning,
		replica(0, 0, 0):                    resultUnchecked,
		replica(3, 0, 1) + replica(0, 0, 0): resultOK,
		replica(3, 1, 1):                    resultWarning,
		replica(0, 0, 4):                    resultProblem,
	} {
		if got := checkNotifierMetrics(metrics); len(got) != 1 || got[0].Result != want {
			t.Errorf("got %v, want %s, for:\n%s", got, want, metrics)
		}
	}
}

func TestASkippedReceiverGetsOneWarning(t *testing.T) {
	const replica = `skeg_notification_receiver_skipped{receiver="shoutrrr-teams-1"} 1
skeg_notifications_total{receiver="slack",result="delivered"} 3
`
	got := checkNotifierMetrics(replica + replica)
	if len(got) != 2 || got[0].Result != resultWarning || got[1].Result != resultOK {
		t.Fatalf("got %v, want a warning and then Slack's success", got)
	}
	if text := fmt.Sprint(got[0]); !strings.Contains(text, "shoutrrr-teams-1 is skipped") {
		t.Errorf("the warning does not name the receiver: %s", text)
	}
}
