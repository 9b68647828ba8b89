// Package store keeps Skeg's state in the cluster: the ImageUpdate records, the inbox of
// accepted webhooks, and the baselines of followed tags that have no pods to compare.
package store
