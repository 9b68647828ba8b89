package daemon

import "skeg.dev/skeg/internal/kube"

// Setup returns the part of the configuration that decides which permissions a daemon in the namespace home needs.
func (c *Config) Setup(home string) (kube.Setup, error) {
	if err := c.check(); err != nil {
		return kube.Setup{}, err
	}
	return c.setupIn(home), nil
}

// setupIn needs a configuration that has been checked.
func (c *Config) setupIn(home string) kube.Setup {
	return kube.Setup{
		Namespaces: c.watched(), Home: home, Instance: c.instanceName(home),
		DryRun: c.dryRun, LeaderElect: c.leaderElect, Logs: c.failureLogLines > 0, HelmNamespaces: c.helmNamespaces(),
	}
}
