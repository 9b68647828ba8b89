package registry

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"skeg.dev/skeg/registry/internal/keyring"
)

func parseHost(text string) (string, error) {
	name, path, err := parseLocation(text)
	if err == nil && path != "" {
		return "", fmt.Errorf("host %q has a path: want HOST or HOST:PORT", text)
	}
	return name, err
}

func parseLocation(text string) (name, path string, err error) {
	if strings.Contains(text, "@") {
		return "", "", fmt.Errorf("host %q must not hold a login: put that in a pull secret", text[strings.LastIndex(text, "@")+1:])
	}
	name, path = keyring.Split(text)
	if parsed, err := url.Parse("//" + name); err != nil || parsed.Host != name || parsed.Hostname() == "" {
		return "", "", fmt.Errorf("%q is not HOST or HOST:PORT", text)
	}
	return name, strings.Trim(path, "/"), nil
}

func hostname(host string) string { return (&url.URL{Host: host}).Hostname() }

func isPrivate(name string) bool {
	address, _ := netip.ParseAddr(name)
	return address.IsPrivate()
}
