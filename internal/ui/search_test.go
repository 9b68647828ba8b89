package ui

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
)

func TestTheSearchFindsWhatThePageAndTheCommandsCallAWorkload(t *testing.T) {
	f := newFixture(t)
	f.deploy("web")
	f.deploy("typo", "policy=minr")
	f.addUpdate(f.deploy("asks", "approvals=1"), "1.1.0", v1alpha1.PhasePending, "AwaitingApproval")
	both := f.deploy("both", "approvals=1")
	f.addUpdate(both, "1.1.0", v1alpha1.PhaseTimedOut, "PodNotReady")
	f.addUpdate(both, "1.2.0", v1alpha1.PhasePending, "AwaitingApproval")
	f.addUpdate(f.deploy("rolls"), "1.1.0", v1alpha1.PhaseRolling, "Progressing")

	for words, want := range map[string]string{
		"misconfigured": "typo", "Invalid settings": "typo", "registry.test/shop/typo:1.0.0": "typo",
		"to approve": "both asks", "to\u00a0approve": "both asks", "update failed": "both", "in progress": "rolls",
		"deployment/web": "web", "deploy/web": "web", "deployment.apps/web": "web", "shop/deployment/web": "web",
		"Deployment/shop/web": "web", "statefulset/web": "",
	} {
		rows := get[imagePage](f, "/api/v1/images?q="+url.QueryEscape(words)).Images
		expectEqual(t, words, strings.Join(mapSlice(rows, func(row imageRow) string { return row.Name }), " "), want)
	}
}

func TestThePageNamesTheWatchedNamespaces(t *testing.T) {
	f := newFixture(t)
	f.options.Namespaces = []string{""}
	expectEqual(t, "all of them", get[overview](f, "/api/v1/overview").Scope, scope{Namespaces: []string{}})

	f.options.Namespaces, f.options.Selector = []string{"a", "b"}, "team=a"

	expectEqual(t, "some", get[overview](f, "/api/v1/overview").Scope, scope{Namespaces: []string{"a", "b"}, Selector: "team=a"})
	expectResponse(t, f.call(http.MethodGet, webPath, ""), http.StatusNotFound, "this page watches only a, b")
}
