package daemon

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// serviceLink matches the variables that the kubelet adds for a Service whose name begins with skeg.
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT|PORT_\d+_(TCP|UDP)(_\w+)?)$`)

// environment holds the variables that are set and not blank.
type environment map[string]string

func newEnvironment(environ []string) environment {
	env := environment{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		// A value read from a Secret often ends in a newline.
		if value = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF")); value != "" {
			env[name] = value
		}
	}
	return env
}

func ownVariable(flag string) string { return "SKEG_" + upperSnake(flag) }

// variablesOf returns a flag's own variable and then Keel's, in order of precedence.
func variablesOf(flag string) []string {
	return append([]string{ownVariable(flag)}, keelVariables(flag)...)
}

func upperSnake(flag string) string { return strings.ToUpper(strings.ReplaceAll(flag, "-", "_")) }

// ReadEnvironment gives each flag that was not set the value of its variable, else of Keel's.
func ReadEnvironment(fs *pflag.FlagSet, environ []string) error {
	_, err := newEnvironment(environ).apply(fs)
	return err
}

// ReadEnvironment completes the configuration from the variables, and warns of those that have no effect.
func (c *Config) ReadEnvironment(fs *pflag.FlagSet, environ []string) error {
	env := newEnvironment(environ)
	// Keel takes its own name to mean every namespace.
	if env["RESTRICTED_NAMESPACE"] == "keel" {
		delete(env, "RESTRICTED_NAMESPACE")
		c.warnings = append(c.warnings, "RESTRICTED_NAMESPACE=keel restricts nothing, as in Keel; to watch that namespace alone, use --namespace keel")
	}
	used, err := env.apply(fs)
	c.keelSchedule = slices.Contains(used, "POLL_DEFAULTSCHEDULE")
	c.warnings = slices.Concat(c.warnings, c.keelWarnings(fs, env), overriddenWarnings(fs, env, used))
	known := map[string]bool{}
	fs.VisitAll(func(flag *pflag.Flag) { known[ownVariable(flag.Name)] = true })
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if strings.HasPrefix(name, "SKEG_") && !known[name] && !serviceLink.MatchString(name) {
			c.warnings = append(c.warnings, fmt.Sprintf("%s is no setting of Skeg and has no effect; see skeg run --help", name))
		}
	}
	return err
}

// apply returns the names of the variables that it used.
func (env environment) apply(fs *pflag.FlagSet) (used []string, err error) {
	fs.VisitAll(func(flag *pflag.Flag) {
		for _, name := range variablesOf(flag.Name) {
			value, set := env[name]
			if !set || flag.Changed || err != nil {
				continue
			}
			if flag.Value.Type() == "bool" {
				value = normalizeBool(value)
			}
			// Flags that hold secrets take any value, so this never quotes one.
			if fs.Set(flag.Name, value) != nil {
				err = fmt.Errorf("%s=%q is not %s; see --%s in skeg run --help", name, env[name], describeType(flag), flag.Name)
			}
			used = append(used, name)
		}
	})
	return used, err
}

func normalizeBool(value string) string {
	switch value = strings.ToLower(value); value {
	case "yes", "on":
		return "true"
	case "no", "off":
		return "false"
	}
	return value
}

func describeType(flag *pflag.Flag) string {
	switch flag.Value.Type() {
	case "bool":
		return "true or false"
	case "uint16":
		return "a whole number from 0 to 65535"
	case "duration":
		return "a duration such as 10s"
	case "stringSlice":
		return "a list separated by commas"
	}
	return "a valid " + flag.Value.Type()
}
