// Package kube holds what Skeg needs from the API server besides workloads and records:
// the API clients, leader election, the CRD and the list of permissions.
package kube
