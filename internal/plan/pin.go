package plan

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
)

// ReasonPinMissing warns that the registry no longer has the digest that the template names.
// It is also the type of a condition, by which those who do not ask the registry can see that.
const ReasonPinMissing = "PinMissing"

// PinMissingMessage says what it means that the registry no longer has the pinned image.
func PinMissingMessage(pinned image.Reference) string {
	return fmt.Sprintf("the registry no longer serves %s, so a replacement pod may fail to pull it; let the next update go ahead, "+
		"or push that image again, and give each build a second, unique tag so that the registry keeps it", pinned)
}

// IsPinMissing reports whether the registry lacks the container's pinned image. It goes by the records if there is no answer.
func (s Situation) IsPinMissing(c Tracked, answers Answers) bool {
	if answer, ok := answers[c.Name]; ok {
		return answer.Finding.PinMissing
	}
	return c.Image.Digest != "" && len(s.RecordsOfMissingPin(c)) > 0
}

// RecordsOfMissingPin returns the records whose condition says that the container's present image is missing.
func (s Situation) RecordsOfMissingPin(c Tracked) record.History {
	return s.History.Where(func(u *v1alpha1.ImageUpdate) bool {
		condition := meta.FindStatusCondition(u.Status.Conditions, ReasonPinMissing)
		return condition != nil && strings.Contains(condition.Message, " "+c.Image.String()+",")
	})
}
