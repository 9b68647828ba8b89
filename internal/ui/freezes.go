package ui

import (
	"slices"
	"time"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

// freezeView is one freeze with the namespaces that have it, since one command can freeze them all.
type freezeView struct {
	policy.Freeze
	Namespaces []string `json:"namespaces"`
}

// freezesOf returns the freezes that are in force for the rows, the one that ends first at the start.
func freezesOf(rows []*imageRow, now time.Time) []freezeView {
	freezes, seen := []freezeView{}, map[string]bool{}
	for _, row := range rows {
		if row.Freeze == nil || seen[row.Namespace] || !row.Freeze.Holds(now) {
			continue
		}
		seen[row.Namespace] = true
		freeze := policy.Freeze{Until: row.Freeze.Until.UTC(), By: update.CleanMessage(row.Freeze.By), Reason: update.CleanMessage(row.Freeze.Reason)}
		if i := slices.IndexFunc(freezes, func(f freezeView) bool { return f.Freeze == freeze }); i >= 0 {
			freezes[i].Namespaces = append(freezes[i].Namespaces, row.Namespace)
		} else {
			freezes = append(freezes, freezeView{freeze, []string{row.Namespace}})
		}
	}
	for _, f := range freezes {
		slices.Sort(f.Namespaces)
	}
	slices.SortFunc(freezes, func(a, b freezeView) int {
		if a.Until.Equal(b.Until) {
			return slices.Compare(a.Namespaces, b.Namespaces)
		}
		return a.Until.Compare(b.Until)
	})
	return freezes
}
