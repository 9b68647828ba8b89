package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"skeg.dev/skeg/internal/kube"
)

func TestDoctorWarnsOnlyOfACRDThatThisBuildMayNotWorkWith(t *testing.T) {
	own := kube.CRDRevision([]byte(kube.CRDManifest))
	for revision, want := range map[int]string{
		kube.CRDOldestCompatibleRevision - 1: `crd +warning .*differs.*skeg crd`,
		kube.CRDOldestCompatibleRevision:     `crd +ok .*older.*skeg crd`,
		own:                                  `crd +warning .*differs.*skeg crd`,
		own + 1:                              `crd +ok +ImageUpdate is installed\n`,
	} {
		c := newFakeCluster(t)
		c.crd = strings.NewReplacer(
			fmt.Sprintf(`schema-revision: "%d"`, own), fmt.Sprintf(`schema-revision: "%d"`, revision), "ImageUpdate is", "ImageUpdate was",
		).Replace(kube.CRDManifest)

		if stdout, _ := c.run("doctor", 0); !regexp.MustCompile(want).MatchString(stdout) {
			t.Errorf("at revision %d, nothing matches %q in:\n%s", revision, want, stdout)
		}
	}
}
