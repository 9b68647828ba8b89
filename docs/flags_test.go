package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/cli"
	"skeg.dev/skeg/internal/daemon"
)

var (
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	flagInHelp    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[a-z-]+)(.*(?:\n {8,}.*)*)`)
	defaultInHelp = regexp.MustCompile(`\(default "?([^"]+)"?\)$`)
	variableLike  = regexp.MustCompile(`"([A-Z][A-Z0-9_]+)"`)
	skegCommand   = regexp.MustCompile(`(?:^|[\s/])skeg ([a-z]+)([^|#]*)`)
	flagInExample = regexp.MustCompile(`\s(--?[a-zA-Z][a-z-]*)`)
)

func help(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	if code := cli.Main(t.Context(), append([]string{"skeg"}, args...), strings.NewReader(""), &out, &out); code != 0 {
		t.Fatalf("skeg %s: %s", args, &out)
	}
	return out.String()
}

// commands leaves out those that only help.
func commands(t *testing.T) []string {
	t.Helper()
	return slices.DeleteFunc(captures(commandInHelp, help(t, "--help")), func(name string) bool {
		return name == "help" || name == "completion" || name == "options"
	})
}

// flagsIn returns the defaults of a help text's flags, by names such as "--output -o".
func flagsIn(help string) facts {
	flags := facts{}
	for _, match := range flagInHelp.FindAllStringSubmatch(help, -1) {
		usage := strings.Join(strings.Fields(match[3]), " ")
		flags[strings.TrimSpace(match[2]+" "+match[1])] = strings.Join(captures(defaultInHelp, usage), "")
	}
	delete(flags, "--help -h")
	return flags
}

func flagName(r row) string { return strings.Join(quoted(r["Flag"]), " ") }

func TestTheDaemonsFlagsAndDefaults(t *testing.T) {
	documented := facts{}
	for _, r := range rows(t, "flags.md", "Flag", "Default") {
		documented[flagName(r)] = unquote(r["Default"])
	}
	expectSame(t, "flags.md", documented, flagsIn(help(t, "run", "--help")))
}

// setBy returns the flags of skeg run as these variables leave them.
func setBy(environ ...string) *pflag.FlagSet {
	var config daemon.Config
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	config.Flags(flags)
	// A value that its flag refuses leaves the flag unchanged, which is all that matters here.
	_ = config.ReadEnvironment(flags, environ)
	return flags
}

// The daemon is tried with every name that its source spells out or could derive from a flag.
func TestTheDaemonsVariables(t *testing.T) {
	documented, inCode := facts{}, facts{}
	candidates := captures(variableLike, source(t, "internal/daemon"))
	for _, r := range rows(t, "flags.md", "Flag", "Variables") {
		for _, variable := range quoted(r["Variables"]) {
			documented[variable] = quoted(r["Flag"])[0]
			candidates = append(candidates, variable)
		}
	}
	setBy().VisitAll(func(flag *pflag.Flag) {
		name := strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		candidates = append(candidates, name, "SKEG_"+name)
	})
	for _, variable := range candidates {
		// Zero is a value of every type: text, switch, number and duration.
		setBy(variable + "=0").Visit(func(flag *pflag.Flag) {
			if !flag.Hidden {
				inCode[variable] = "--" + flag.Name
			}
		})
	}
	expectSame(t, "flags.md", documented, inCode)
}

func TestTheCommands(t *testing.T) {
	var documented []string
	for _, r := range rows(t, "cli.md", "Command", "What it does") {
		documented = append(documented, quoted(r["Command"])...)
	}
	expectSame(t, "cli.md", names(documented...), names(commands(t)...))
}

func TestTheCommandsFlagsAndDefaults(t *testing.T) {
	documented, inCode := facts{}, facts{}
	for _, r := range rows(t, "cli.md", "Flag", "Commands", "Default") {
		for _, command := range quoted(r["Commands"]) {
			documented[command+" "+flagName(r)] = unquote(r["Default"])
		}
	}
	shared := flagsIn(help(t, "options"))
	for _, command := range commands(t) {
		for flag, value := range flagsIn(help(t, command, "--help")) {
			if _, isShared := shared[flag]; !isShared && command != "run" {
				inCode[command+" "+flag] = value
			}
		}
	}
	expectSame(t, "cli.md", documented, inCode)
}

func TestExamplesUseFlagsThatTheirCommandsHave(t *testing.T) {
	flagsOf := map[string][]string{}
	for _, command := range commands(t) {
		text := help(t, command, "--help")
		if command != "run" {
			text += help(t, "options")
		}
		flagsOf[command] = []string{"--help"}
		for flag := range flagsIn(text) {
			flagsOf[command] = append(flagsOf[command], strings.Fields(flag)...)
		}
	}
	for page, text := range pages(t) {
		// In "kubectl -n skeg get", skeg is a namespace.
		examples := strings.ReplaceAll(strings.Join(commandLines(text), "|\n"), "-n skeg ", "")
		for _, call := range skegCommand.FindAllStringSubmatch(examples, -1) {
			known, isCommand := flagsOf[call[1]]
			for _, flag := range captures(flagInExample, call[2]) {
				if isCommand && !slices.Contains(known, flag) {
					t.Errorf("%s gives skeg %s the flag %s, which it does not have", page, call[1], flag)
				}
			}
		}
	}
}
