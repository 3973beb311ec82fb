// Package wording writes the counts, lists and commands in messages.
package wording

import (
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"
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

// Command joins arguments into a line that a shell reads back as those arguments.
func Command(args ...string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		// Only a NUL cannot be quoted, and no argument can hold one.
		words[i], _ = syntax.Quote(strings.ReplaceAll(arg, "\x00", `\x00`), syntax.LangBash)
	}
	return strings.Join(words, " ")
}
