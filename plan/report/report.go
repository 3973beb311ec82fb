// Package report renders plans, changes and the catalog of findings for people
// and for programs. Every format masks likely secrets, and keeps the cluster's
// own text from being read as markup or as terminal controls.
//
// The formats share their wording, as facts, spans and tables, so that they cannot disagree.
package report

import (
	"slices"
	"strings"
)

const program = "karpenter-migrate"

func joinPresent(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func mapped[T, U any](items []T, convert func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}
