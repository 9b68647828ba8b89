package update

import (
	"cmp"
	"slices"

	"skeg.dev/skeg/api/v1alpha1"
)

// This file decides which blocks a retry lifts.

// Blocks reports whether any of the update's images is blocked.
func (u *Update) Blocks() bool {
	return u.AnyChange(func(c *Change) bool { return c.Blocked })
}

// CheckRetry returns why the update has no block to lift, or nil if it has one.
func (*State) CheckRetry(u *Update) error {
	if !u.Blocks() {
		return Refuse("update %s no longer blocks its image", u.Name)
	}
	return nil
}

// HasRecentBlock reports whether the update blocks an image, and no later update of that container has gone well.
func (u *Update) HasRecentBlock() bool {
	return u.AnyChange(func(c *Change) bool { return c.Blocked && !c.Outdated })
}

// RetryTargets returns the records whose blocks a retry should lift, among those with a selected change. A block from before a later
// good update is left out, unless there are only such blocks. So is a plain block, since a person may have made it for a graver reason.
func (s *State) RetryTargets(selected func(*Change) bool) []*Update {
	blocking := s.BlockingRecords(selected)
	byUpdates := filter(blocking, func(u *Update) bool { return !u.IsPlainBlock() })
	recent := filter(byUpdates, (*Update).HasRecentBlock)
	if len(recent) == 0 && len(byUpdates) < len(blocking) {
		return filter(blocking, (*Update).IsPlainBlock)
	} else if len(recent) == 0 {
		return blocking
	}
	// A plain block of the same image goes too, or the retry would have no effect.
	return filter(blocking, func(u *Update) bool {
		return slices.Contains(recent, u) || u.IsPlainBlock() && slices.ContainsFunc(recent, u.blocksTargetOf)
	})
}

// BlockingRecords returns the records with a selected change that blocks its image, oldest first.
func (s *State) BlockingRecords(selected func(*Change) bool) []*Update {
	return filter(s.All, func(u *Update) bool {
		return u.AnyChange(func(c *Change) bool { return c.Blocked && selected(c) })
	})
}

// Retry is one request that lifts blocks.
type Retry struct {
	Update *Update
	// Image is empty if the request is for the whole record.
	Image string
}

// Lifts reports whether the request ends the change's block.
func (r Retry) Lifts(c *Change) bool {
	return c.Blocked && c.Update.Name == r.Update.Name && c.isSelectedBy(r.Image)
}

// RetriesOf returns the requests that lift all the blocks of these records.
func RetriesOf(updates ...*Update) (retries []Retry) {
	for _, u := range updates {
		retries = append(retries, Retry{Update: u})
	}
	return retries
}

// RetriesOfImage returns the requests that lift the blocks of the selected changes and no others. Those for a part of
// a record are last, so that they are sent first. If an older CRD refuses them, nothing has been lifted yet.
func (s *State) RetriesOfImage(selected func(*Change) bool) (retries []Retry) {
	for _, u := range s.All {
		blocksOther := u.AnyChange(func(c *Change) bool { return c.Blocked && !selected(c) })
		for _, c := range filter(u.Changes, func(c *Change) bool { return c.Blocked && selected(c) }) {
			retry := Retry{Update: u}
			if blocksOther {
				retry.Image = c.To.Image
			}
			if !slices.Contains(retries, retry) {
				retries = append(retries, retry)
			}
		}
	}
	slices.SortStableFunc(retries, func(a, b Retry) int { return cmp.Compare(a.Image, b.Image) })
	return retries
}

// DescribeRequester names who made a request, and its image if it is for only one.
func DescribeRequester(request v1alpha1.Request) string {
	if request.Image == "" {
		return request.By
	}
	return request.By + " for " + request.Image
}
