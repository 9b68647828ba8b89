package git

import (
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// readHistory returns the head and those of its ancestors that were fetched, in the order of "git log --date-order".
// The iterators of go-git fail where a shallow history ends.
func readHistory(head plumbing.Hash, objects objectMap) ([]*object.Commit, error) {
	commits := map[plumbing.Hash]*object.Commit{}
	children := map[plumbing.Hash]int{}
	for queue := []plumbing.Hash{head}; len(queue) > 0; queue = queue[1:] {
		commit := &object.Commit{}
		if err := objects.decode(queue[0], commit); err != nil {
			return nil, err
		}
		commits[queue[0]] = commit
		for _, parent := range commit.ParentHashes {
			if _, fetched := objects[parent]; !fetched {
				continue
			}
			if children[parent]++; children[parent] == 1 {
				queue = append(queue, parent)
			}
		}
	}

	var history []*object.Commit
	// A commit is ready once all of its children are listed. The newest one is kept at the end.
	for ready := []*object.Commit{commits[head]}; len(ready) > 0; {
		newest := ready[len(ready)-1]
		history, ready = append(history, newest), ready[:len(ready)-1]
		for _, parent := range newest.ParentHashes {
			if children[parent]--; children[parent] == 0 {
				i, _ := slices.BinarySearchFunc(ready, commits[parent], compareTimes)
				ready = slices.Insert(ready, i, commits[parent])
			}
		}
	}
	return history, nil
}

func compareTimes(a, b *object.Commit) int { return a.Committer.When.Compare(b.Committer.When) }
