package policy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// oneOf returns a parser for a keyword in any letter case.
func oneOf[T ~string](words ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		var names []string
		for _, word := range words {
			if strings.EqualFold(text, string(word)) {
				return word, nil
			}
			names = append(names, string(word))
		}
		return "", errors.New("want " + joinWithOr(names))
	}
}

// parseBool refuses "yes" and "1": Keel reads them as false, people as true.
func parseBool(text string) (bool, error) {
	word, err := oneOf("true", "false")(text)
	return word == "true", err
}

func parseText(text string) (string, error) { return text, nil }

func parseList(text string) ([]string, error) {
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if item = trimInvisible(item); item != "" {
			items = append(items, item)
		}
	}
	return items, nil
}

func parseCount(text string, minValue, maxValue int32) (int32, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < int64(minValue) || n > int64(maxValue) {
		return 0, fmt.Errorf("want a whole number from %d to %d", minValue, maxValue)
	}
	return int32(n), nil
}

func parseMaxRestarts(text string) (int32, error) { return parseCount(text, 1, 1000000) }

func parseTimeout(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d < time.Second {
		return 0, errors.New("want a duration of at least 1s")
	}
	return d, err
}
