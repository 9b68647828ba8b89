// Package imageyaml finds the YAML value that holds a workload's image in a tree of manifests,
// kustomizations and Helm values, and changes only the bytes of that value.
package imageyaml
