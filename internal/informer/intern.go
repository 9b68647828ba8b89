package informer

import "unique"

// Intern replaces each string with an equal one that was interned recently, so that they share memory. That pays off
// because the objects of one workload are adjacent in a list, and most of their strings are the same.
func Intern[S ~string](texts ...*S) {
	for _, text := range texts {
		*text = S(unique.Make(string(*text)).Value())
	}
}
