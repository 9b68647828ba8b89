package server

import "net/http"

// handleRemovedKeelRoutes tells a caller of Keel's admin API or web page what to use instead.
func handleRemovedKeelRoutes(mux *http.ServeMux) {
	for pattern, alternative := range map[string]string{
		"/{$}":          "open the web page with skeg ui, or serve it on its own port with --ui-listen",
		"/v1/auth/":     "use your Kubernetes credentials, with skeg or kubectl",
		"/v1/resources": "use skeg get",
		"/v1/tracked":   "use skeg get, and set skeg.dev/trigger and skeg.dev/poll-schedule with kubectl annotate",
		"/v1/policies":  "set skeg.dev/policy with kubectl annotate",
		"/v1/approvals": "use skeg approve and skeg reject, and set skeg.dev/approvals with kubectl annotate",
		"/v1/audit":     "use kubectl get imageupdates",
		"/v1/stats":     "use /metrics",
		"/debug/vars":   "use /metrics",
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "Skeg does not have this route of Keel's: "+alternative, http.StatusGone)
		})
	}
}
