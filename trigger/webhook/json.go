package webhook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxDepth     = 64
	maxListItems = 2000
)

// extractJSON returns the JSON in a body. It goes by the bytes and not by
// Content-Type, since curl labels JSON as a form unless it is told otherwise.
func extractJSON(body []byte) ([]byte, error) {
	// Windows PowerShell saves UTF-16, and Notepad may add a byte-order mark.
	body, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil {
		return nil, fmt.Errorf("decode the body's text: %w", err)
	}
	body = bytes.TrimSpace(body)
	// GitHub's default content type, and an option of Gitea's.
	if bytes.HasPrefix(body, []byte("payload=")) {
		form, err := url.ParseQuery(string(body))
		if err != nil {
			return nil, fmt.Errorf("decode the form: %w", err)
		}
		body = bytes.TrimSpace([]byte(form.Get("payload")))
	}
	if len(body) == 0 {
		return nil, errors.New("the body is empty: send JSON")
	}
	return body, checkJSONLimits(body)
}

// checkJSONLimits runs before decoding, where a short "{}," can cost a whole struct.
// It leaves syntax errors to the decoder.
func checkJSONLimits(doc []byte) error {
	var commas [maxDepth + 1]int
	depth, quoted := 0, false
	for i := 0; i < len(doc); i++ {
		switch c := doc[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			if depth++; depth > maxDepth {
				return fmt.Errorf("%w: it nests more than %d deep", errOverLimit, maxDepth)
			}
			commas[depth] = 0
		case c == ']' || c == '}':
			depth = max(depth-1, 0)
		case c == ',' && depth > 0:
			if commas[depth]++; commas[depth] >= maxListItems {
				return fmt.Errorf("%w: a list or object has more than %d items", errOverLimit, maxListItems)
			}
		}
	}
	return nil
}

// unmarshal words its errors in JSON's terms instead of Go's.
func unmarshal[T any](doc []byte) (T, error) {
	var value T
	err := json.Unmarshal(doc, &value)
	var mismatch *json.UnmarshalTypeError
	var syntax *json.SyntaxError
	switch {
	case errors.As(err, &mismatch) && mismatch.Field == "":
		err = fmt.Errorf("the body has a JSON %s where this sender has an object", mismatch.Value)
	case errors.As(err, &mismatch):
		err = fmt.Errorf("field %q cannot be a JSON %s", mismatch.Field, mismatch.Value)
	case errors.As(err, &syntax):
		err = fmt.Errorf("the body is not JSON: at byte %d: %w", syntax.Offset, err)
	}
	return value, err
}

// jsonString is a JSON string without the spaces around it. A number counts as it is
// spelled, since scripts leave tags such as 1.10 unquoted.
type jsonString string

func (t *jsonString) UnmarshalJSON(data []byte) error {
	var value string
	switch first := data[0]; {
	case first >= '0' && first <= '9':
		value = string(data)
	case first == '"' || first == 'n':
		if err := json.Unmarshal(data, &value); err != nil {
			return err
		}
	default:
		return &json.UnmarshalTypeError{Value: "value other than a string", Type: reflect.TypeFor[string]()}
	}
	*t = jsonString(strings.TrimSpace(value))
	return nil
}

// is reports whether t is one of the keywords, in any case.
func (t jsonString) is(keywords ...string) bool {
	for _, keyword := range keywords {
		if strings.EqualFold(string(t), keyword) {
			return true
		}
	}
	return false
}
