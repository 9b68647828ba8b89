package harness

// A release has exported these names, so they have to keep working.
const (
	// Patience is how long Eventually waits.
	//
	// Deprecated: Use DefaultTimeout.
	Patience = DefaultTimeout
	// Moment is long enough for a daemon to do something wrong.
	//
	// Deprecated: Use QuietPeriod.
	Moment = QuietPeriod
)

// Told returns the app's notices of one event.
//
// Deprecated: Use NoticesOf.
func (a *App) Told(event string) []Notice { return a.NoticesOf(event) }

// AwaitTold waits for the app's first notice of an event.
//
// Deprecated: Use AwaitNotice.
func (a *App) AwaitTold(event string) Notice { return a.AwaitNotice(event) }
