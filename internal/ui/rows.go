package ui

import (
	"slices"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// imageRow is a row of the overview's table.
type imageRow struct {
	update.ImageStatus
	// Images has the workload's images if the row is for no single one, as when the settings are invalid.
	Images []string `json:"images,omitempty"`
	// Blocked has the blocked versions that the container has not moved beyond.
	Blocked []string `json:"blocked,omitempty"`
	needs   needSet
}

// needSet has the needs of a container's records. The state shows only one of them.
type needSet []need

func (s needSet) has(n need) bool { return slices.Contains(s, n) }

// rowsOf returns a workload's rows. An image that is simply up to date needs no reason.
func rowsOf(w *client.Workload) []*imageRow {
	return mapSlice(w.Status(), func(st update.ImageStatus) *imageRow {
		row := &imageRow{ImageStatus: st, needs: needsOf(w, st.Container)}
		if row.Why = st.WhyBesidesFreeze(); client.IsUpToDate(&st) {
			row.Why = ""
		}
		if img := w.Image(st.Container); img != nil {
			row.Blocked = blockedVersions(img)
			return row
		}
		for _, c := range w.Source.Containers {
			if c.Image.Repository != "" && !slices.Contains(row.Images, c.Image.String()) {
				row.Images = append(row.Images, c.Image.String())
			}
		}
		return row
	})
}

// needsOf returns what the records of a container need. An empty name means any container.
func needsOf(w *client.Workload, container string) (needs needSet) {
	for _, u := range w.All {
		switch {
		case container != "" && u.Change(container) == nil:
		case requestNeedsPerson(w, u):
			needs = append(needs, needRollback)
		case u.IsUpdate() && needOf(u) != "":
			needs = append(needs, needOf(u))
		}
	}
	return needs
}

func (row *imageRow) key() kubernetes.Key {
	return kubernetes.Key{Kind: row.Kind, Namespace: row.Namespace, Name: row.Name}
}
