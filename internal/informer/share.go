package informer

import "unique"

// Intern makes each text use the memory of an equal one that was shared lately.
// A list brings a workload's objects one after another, and they repeat most of their text.
func Intern[S ~string](texts ...*S) {
	for _, text := range texts {
		*text = S(unique.Make(string(*text)).Value())
	}
}
