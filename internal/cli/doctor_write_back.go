package cli

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
)

// checkWriteBacks looks for each value that an update would change, and asks each Git server whether it would take a push.
func (d doctor) checkWriteBacks(ctx context.Context, workloads []*client.Workload) []finding {
	var findings []finding
	checked := 0
	for _, w := range workloads {
		if w.Settings.WriteBackMethod() == "" || len(w.Tracked()) == 0 {
			continue
		}
		switch err := d.checkWriteBack(ctx, w); {
		case err == nil:
			checked++
		case apierrors.IsForbidden(err):
			findings = append(findings, findingf("write-back", resultUnchecked, "%s: %v", w.Key, err)...)
		default:
			findings = append(findings, findingf("write-back", resultProblem, "%s, asked from here: %v", w.Key, err)...)
		}
	}
	findings = truncateFindings(findings)
	if checked > 0 {
		findings = append(findings, findingf("write-back", resultOK,
			"the values are found and Git grants write access (%d %s); only a push shows whether a branch is protected", checked, d.describeScope())...)
	}
	return findings
}

func (d doctor) checkWriteBack(ctx context.Context, w *client.Workload) error {
	for _, img := range w.Tracked() {
		if _, err := d.PreviewWriteBack(ctx, w, img, image.Reference{}); err != nil {
			return err
		}
	}
	if !w.Settings.WriteBackMethod().UsesGit() {
		return nil
	}
	container, _ := w.Source.Container(w.Tracked()[0].Name)
	return d.Git.CheckAccess(ctx, w.Source, container)
}
