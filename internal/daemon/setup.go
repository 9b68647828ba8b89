package daemon

import "skeg.dev/skeg/internal/permission"

// Setup returns what decides the needs of a daemon with this configuration, in the namespace home.
func (c *Config) Setup(home string) (permission.Setup, error) {
	if err := c.check(); err != nil {
		return permission.Setup{}, err
	}
	return c.setupIn(home), nil
}

// setupIn needs a configuration that has been checked.
func (c *Config) setupIn(home string) permission.Setup {
	return permission.Setup{
		Namespaces: c.watched(), Home: home, Instance: c.instanceName(home),
		DryRun: c.dryRun, LeaderElect: c.leaderElect, Logs: c.failureLogLines > 0,
	}
}
