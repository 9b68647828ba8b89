package update_test

import (
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
)

func TestAFixThatIsPushedOverARolledBackVersionIsPinnedIfNodesMayHaveTheTag(t *testing.T) {
	for pullAlways, want := range map[bool]string{true: "app:1.1.0", false: "app:1.1.0@" + digest("c")} {
		f := newFixture(t, "app:1.0.0", "policy=minor")
		f.Containers[0].PullAlways = pullAlways
		f.addRecord("app:1.0.0@a", "app:1.1.0@b", v1alpha1.PhaseFailed)
		f.addRecord("app:1.1.0@b", "app:1.0.0@a", v1alpha1.PhaseSucceeded, func(u *v1alpha1.ImageUpdate) { u.Spec.RollbackOf = "1" })

		f.push("1.1.0", "c")

		if next := f.status().Next; next == nil || next.To.Image != want || next.TemporaryPin == pullAlways {
			t.Errorf("with pull policy Always %t, the next change is %+v, want %s", pullAlways, next, want)
		}
	}
}
