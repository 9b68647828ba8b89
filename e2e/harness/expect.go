package harness

import (
	"path"
	"slices"
	"strings"
)

// ExpectSuccess waits for the app's first success or error notice. It must be a success, it must be the only such
// notice, and every pod must have been serving the build when it arrived.
func (a *App) ExpectSuccess(build string) Notice {
	a.w.t.Helper()
	notice := a.awaitResult("success")
	if !slices.Equal(notice.Serving, a.allServing(build)) {
		a.w.t.Fatalf("success was reported while the pods served %q, want %q", notice.Serving, a.allServing(build))
	}
	a.w.Consistently("there is one verdict", QuietPeriod, func() bool { return len(a.resultNotices()) == 1 })
	return notice
}

// ExpectFailure waits for the app's first success or error notice. It must be an error that mentions each cause.
func (a *App) ExpectFailure(causes ...string) Notice {
	a.w.t.Helper()
	notice := a.awaitResult("error")
	for _, cause := range causes {
		if !strings.Contains(notice.Message, cause) {
			a.w.t.Errorf("the error does not mention %q: %s", cause, notice.Message)
		}
	}
	return notice
}

func (a *App) awaitResult(level string) Notice {
	a.w.t.Helper()
	a.w.Eventually("a verdict arrives", func() bool { return len(a.resultNotices()) > 0 })
	notice := a.resultNotices()[0]
	if notice.Level != level {
		a.w.t.Fatalf("the verdict is %s, want %s: %s", notice.Level, level, notice.Message)
	}
	return notice
}

func (a *App) resultNotices() []Notice {
	return slices.DeleteFunc(a.w.Sink.Notices("success", "error"), func(n Notice) bool {
		return path.Base(n.Identifier) != a.spec.Name
	})
}
