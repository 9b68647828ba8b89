package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// nginxConfig runs one process in the foreground, with all its files in one folder. The location is the one in docs/web-page.md.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path temp;
  proxy_temp_path temp;
  fastcgi_temp_path temp;
  scgi_temp_path temp;
  uwsgi_temp_path temp;
  server {
    listen %s ssl;
    ssl_certificate tls.crt;
    ssl_certificate_key tls.key;
    location /skeg/ {
      auth_basic "Skeg";
      auth_basic_user_file users;
      proxy_set_header X-Forwarded-User $remote_user;
      proxy_set_header Authorization "";
      proxy_pass http://%s/;
    }
  }
}
`

// Nginx is an authenticating proxy with TLS on loopback. It names the user in X-Forwarded-User.
type Nginx struct {
	// KeyHash is the SHA-256 of its public key in base64, by which a browser can be told to trust it.
	KeyHash string
	// Client trusts its certificate.
	Client *http.Client

	address string
}

// URL returns the address of the proxied root, with the user's credentials in it unless the name is empty.
func (n *Nginx) URL(user string) string {
	if user == "" {
		return "https://" + n.address + "/skeg/"
	}
	return fmt.Sprintf("https://%s:%s@%s/skeg/", user, passwordOf(user), n.address)
}

func passwordOf(user string) string { return "password-of-" + user }

// StartNginx runs nginx in front of a loopback HOST:PORT until the test ends, and lets these users in.
func (w *World) StartNginx(backend string, users ...string) *Nginx {
	w.t.Helper()
	n, dir := &Nginx{address: w.FreeAddress()}, w.t.TempDir()
	certificate, key := w.selfSigned()
	var passwords strings.Builder
	for _, user := range users {
		fmt.Fprintf(&passwords, "%s:{PLAIN}%s\n", user, passwordOf(user))
	}
	for name, content := range map[string][]byte{
		"nginx.conf": fmt.Appendf(nil, nginxConfig, n.address, backend),
		"users":      []byte(passwords.String()),
		"tls.crt":    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}),
		"tls.key":    pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	} {
		w.Must(os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	n.KeyHash, n.Client = base64.StdEncoding.EncodeToString(sum[:]), trusting(certificate)
	w.runNginx(dir, n.address)
	return n
}

func (w *World) runNginx(dir, address string) {
	w.t.Helper()
	var log strings.Builder
	// The test's context ends the process.
	cmd := w.command(w.t.Context(), nil, "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Stderr = &log
	w.Must(cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // Its log says why it has ended.
		close(exited)
	}()
	w.t.Cleanup(func() {
		if <-exited; w.t.Failed() {
			w.t.Logf("log of nginx:\n%s", &log)
		}
	})
	w.Eventually("nginx listens", func() bool {
		select {
		case <-exited:
			w.t.Fatal("nginx ended at its start")
		default:
		}
		connection, err := new(net.Dialer).DialContext(w.t.Context(), "tcp", address)
		return err == nil && connection.Close() == nil
	})
}

// selfSigned returns a certificate for 127.0.0.1, and its key in PKCS #8.
func (w *World) selfSigned() (*x509.Certificate, []byte) {
	w.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.Must(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "nginx"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	w.Must(err)
	certificate, err := x509.ParseCertificate(signed)
	w.Must(err)
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	w.Must(err)
	return certificate, encoded
}

func trusting(certificate *x509.Certificate) *http.Client {
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	return &http.Client{Transport: transport, Timeout: DefaultTimeout}
}
