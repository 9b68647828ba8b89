package daemon

import (
	"strings"

	"github.com/spf13/pflag"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/version"
	"skeg.dev/skeg/registry"
)

// RegistryConfig says how to reach registries. The commands that ask a registry share it with the daemon.
type RegistryConfig struct {
	insecure, cloudIdentity bool
	plainHTTP, mirrors, cas []string
	dockerConfig            string
}

// Flags binds the configuration to flags.
func (c *RegistryConfig) Flags(fs *pflag.FlagSet) {
	fs.StringSliceVar(&c.mirrors, "registry-mirror", nil, "HOST=MIRROR: ask the mirror in place of the host")
	fs.StringSliceVar(&c.cas, "registry-ca", nil, "HOST=FILE: also trust the CA certificates in this PEM file for the host")
	fs.StringSliceVar(&c.plainHTTP, "registry-plain-http", nil, "hosts to reach over HTTP")
	fs.BoolVar(&c.insecure, "insecure-registry", false, "check no registry's certificate, and fall back to HTTP")
	fs.StringVar(&c.dockerConfig, "docker-registry-cfg", "", "registry credentials, as the JSON of a Docker config")
	fs.BoolVar(&c.cloudIdentity, "cloud-identity", true, "use this process's AWS, Google or Azure identity for that cloud's registries")
}

// Options returns the part of a registry client's options that the flags set.
func (c *RegistryConfig) Options() (registry.Options, error) {
	mirrors, err := parsePairs("registry-mirror", "HOST=MIRROR", c.mirrors)
	if err != nil {
		return registry.Options{}, err
	}
	cas, err := parsePairs("registry-ca", "HOST=FILE", c.cas)
	return registry.Options{
		Insecure: c.insecure, PlainHTTP: splitList(c.plainHTTP), CAFiles: cas, Mirrors: mirrors,
		DockerConfig: c.dockerConfig, CloudIdentity: c.cloudIdentity, UserAgent: userAgent(),
	}, err
}

// mirrorHosts maps each mirrored host to its mirror's host, both spelt as in a parsed image.
func (c *RegistryConfig) mirrorHosts() map[string]string {
	hostOf := func(location string) string {
		location = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(location), "https://"), "http://")
		host, _, _ := strings.Cut(location, "/")
		ref, _ := image.Parse(host + "/app")
		return ref.Repository.Host()
	}
	options, _ := c.Options() // The flags have been checked.
	hosts := map[string]string{}
	for from, to := range options.Mirrors {
		hosts[hostOf(from)] = hostOf(to)
	}
	return hosts
}

func userAgent() string { return "skeg/" + version.String() }
