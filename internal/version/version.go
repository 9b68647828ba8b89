// Package version says which build of Skeg this is.
package version

import "runtime/debug"

// Version is stamped in by the linker.
var Version string //nolint:gochecknoglobals // The linker can set only a package variable.

// String returns Version if the linker set it, and otherwise the module's version, or "dev" if there is none.
func String() string {
	if Version != "" {
		return Version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
