package observe

import (
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/survey"
)

// Rows is survey.Rows, except that an image whose registry gave no answer does not pass for current.
func (i Inquiry) Rows() []survey.Row {
	rows := survey.Rows(i.Situation, i.Answers)
	for n := range rows {
		if err := i.Errors[rows[n].Container]; err != nil {
			rows[n].Unanswered(sanitize.Line(err.Error()))
		}
	}
	return rows
}
