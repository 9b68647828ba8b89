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

// refuseMetadata keeps a token realm or a redirect away from the services that hand out a node's identity.
func refuseMetadata(name string) error {
	canonical := strings.TrimSuffix(strings.ToLower(name), ".")
	address, err := netip.ParseAddr(canonical)
	if err == nil {
		address = address.Unmap().WithZone("")
		canonical = address.String()
	}
	switch canonical {
	case "metadata.google.internal", "fd20:ce::254", // Google
		"fd00:ec2::254", "fd00:ec2::23", // AWS
		"168.63.129.16",   // Azure
		"100.100.100.200": // Alibaba
	default:
		if !address.IsLinkLocalUnicast() {
			return nil
		}
	}
	return fmt.Errorf("refuse to call %q: it is a link-local or cloud metadata address", name)
}

func hostname(host string) string { return (&url.URL{Host: host}).Hostname() }

func isLoopback(name string) bool {
	address, _ := netip.ParseAddr(name)
	return name == "localhost" || address.IsLoopback()
}

func isPrivate(name string) bool {
	address, _ := netip.ParseAddr(name)
	return address.IsPrivate()
}
