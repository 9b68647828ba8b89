package ui

import (
	"cmp"
	"net/http"
	"slices"

	"skeg.dev/skeg/internal/update"
)

// viewer is the authenticated user of a request.
type viewer struct {
	voter string
	// denial says why the viewer may not take an action in a namespace. It is empty if they may.
	denial func(namespace string, kind actionKind) string
}

func (p *Page) viewer(r *http.Request) viewer {
	voter, _ := r.Context().Value(voterKey{}).(string)
	return viewer{voter, func(namespace string, kind actionKind) string {
		return cmp.Or(p.options.ReadOnly, p.permissions.denial(r.Context(), namespace, kind))
	}}
}

// readOnly says why the viewer may take no action at all in a namespace. It is empty if they may take some.
func (v viewer) readOnly(namespace string) string {
	if v.denial(namespace, actionRollbackTo) == "" {
		return ""
	}
	return v.denial(namespace, actionApprove)
}

type session struct {
	Voter    string `json:"voter"`
	ReadOnly string `json:"readOnly,omitempty"`
	Cluster  string `json:"cluster"`
}

func (p *Page) session(r *http.Request) (session, error) {
	v := p.viewer(r)
	s := session{update.CleanMessage(v.voter), p.options.ReadOnly, update.CleanMessage(p.options.Cluster)}
	if namespaces := p.scope().Namespaces; len(namespaces) == 1 {
		s.ReadOnly = v.readOnly(namespaces[0])
	}
	return s, nil
}

// scope says which workloads the page can show.
type scope struct {
	// Namespaces is empty to mean all.
	Namespaces []string `json:"namespaces"`
	Selector   string   `json:"selector,omitempty"`
	Warning    string   `json:"warning,omitempty"`
}

func (p *Page) scope() scope {
	s := scope{Namespaces: []string{}, Selector: update.CleanMessage(p.options.Selector), Warning: update.CleanMessage(p.options.ScopeWarning)}
	if !slices.Contains(p.options.Namespaces, "") {
		s.Namespaces = mapSlice(p.options.Namespaces, update.CleanMessage)
	}
	return s
}
