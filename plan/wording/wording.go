// Package wording writes the counts and lists in messages.
package wording

import (
	"fmt"
	"strings"
)

// Count writes a number with its noun: "1 node", "2 nodes", "2 EC2NodeClasses".
func Count[N int | int32 | int64](n N, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List names as many as a sentence has room for, and counts the rest.
func List(names []string) string {
	const most = 5
	return First(most, names)
}

// First names the first few, and counts the rest.
func First(most int, names []string) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
