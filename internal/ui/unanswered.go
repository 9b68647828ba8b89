package ui

import (
	"sync"
	"time"

	"skeg.dev/skeg/internal/survey"
	"skeg.dev/skeg/provider/kubernetes"
)

// errorsLife is how long the daemon's registry errors are taken to be the same. No watch tells of them.
const errorsLife = 2 * time.Second

type containerKey struct {
	workload kubernetes.Key
	name     string
}

// unanswered has why the daemon's last question about an image failed. Only a viewer's request renews it.
type unanswered struct {
	mu     sync.Mutex
	readAt time.Time
	causes map[containerKey]string
}

// renew reads the errors again if it is time to, and reports each workload whose errors have changed.
func (u *unanswered) renew(daemon *Daemon, changed func(kubernetes.Key)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if daemon == nil || time.Since(u.readAt) < errorsLife {
		return
	}
	causes := map[containerKey]string{}
	daemon.EachRegistryError(func(key kubernetes.Key, container string, err error) {
		causes[containerKey{key, container}] = err.Error()
	})
	for _, side := range []map[containerKey]string{u.causes, causes} {
		for c := range side {
			if causes[c] != u.causes[c] {
				changed(c.workload)
			}
		}
	}
	u.causes, u.readAt = causes, time.Now()
}

func (u *unanswered) mark(rows []survey.Row) []survey.Row {
	u.mu.Lock()
	defer u.mu.Unlock()
	for i := range rows {
		row := &rows[i]
		if cause, failed := u.causes[containerKey{keyOf(row), row.Container}]; failed {
			row.Unanswered(line(cause))
		}
	}
	return rows
}
