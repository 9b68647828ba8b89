package ui

import (
	"bytes"
	"slices"
	"strings"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// search returns the rows that have every word, in any case.
func search(rows []*imageRow, text string) []*imageRow {
	words := strings.Fields(strings.ToLower(update.CleanMessage(text)))
	if len(words) == 0 {
		return rows
	}
	var found []*imageRow
	var haystack []byte
	aliases := kindAliases()
	for _, row := range rows {
		haystack = appendSearchText(haystack[:0], row, aliases[row.Kind])
		if !slices.ContainsFunc(words, func(word string) bool { return !bytes.Contains(haystack, []byte(word)) }) {
			found = append(found, row)
		}
	}
	return found
}

// appendSearchText appends the row's text in lower case. Names, images and states are all ASCII.
func appendSearchText(text []byte, row *imageRow, kindAliases []string) []byte {
	add := func(parts ...string) {
		for _, part := range parts {
			text = append(text, part...)
		}
		text = append(text, ' ')
	}
	// These are the forms in which the page, skeg and kubectl name a workload.
	kind := string(row.Kind)
	add(row.Namespace, "/", row.Name)
	add(row.Namespace, "/", kind, "/", row.Name)
	add(kind, "/", row.Namespace, "/", row.Name)
	for _, alias := range kindAliases {
		add(alias, "/", row.Name)
	}
	for _, field := range [...]string{row.Container, row.Image, row.Policy, row.Running, row.Available, string(row.State), row.Reason} {
		add(field)
	}
	for _, list := range [...][]string{row.Images, row.Blocked, pageWords(row)} {
		for _, field := range list {
			add(field)
		}
	}
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			text[i] = c - 'A' + 'a'
		}
	}
	return text
}

// kindAliases returns the other words that kubectl takes for each kind, such as deploy and deployment.apps.
func kindAliases() map[rollout.Kind][]string {
	aliases := map[rollout.Kind][]string{}
	for _, kind := range kubernetes.Kinds() {
		aliases[kind.Name] = append(kind.ShortNames, string(kind.Name)+"."+kind.Resource.Group)
	}
	return aliases
}

// pageWords returns what the headline and the cards call a row, where that is not the name of its state.
func pageWords(row *imageRow) (words []string) {
	addIf := func(applies bool, text string) {
		if applies {
			words = append(words, text)
		}
	}
	addIf(row.State == update.StateInvalid || row.needs.has(needSettings), "misconfigured")
	addIf(row.needs.has(needApproval), "to approve")
	addIf(row.needs.has(needFailure), "update failed")
	addIf(row.needs.has(needRollback), "rollback not done")
	addIf(isDown(&row.ImageStatus), "has no ready pod down")
	addIf(row.State == update.StateRolling || row.State == update.StateStalled, "in progress")
	addIf(row.State == update.StateUnpullable, "gone from the registry")
	addIf(row.RegistryError != "", "not checked")
	addIf(len(row.Warnings) > 0, "with warnings")
	addIf(len(row.Blocked) > 0, "with blocks blocked")
	addIf(row.Freeze != nil, policy.ReasonFrozen+" freeze")
	return words
}
