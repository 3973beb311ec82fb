// Package shell quotes text for a shell.
package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Quote writes text as one word of a script, for any POSIX shell. Its spelling
// must never change: it is in user data, where a changed byte drifts every node.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Command joins arguments into one printable line that Bash reads back as those
// arguments. It quotes only where it must, since people read it.
func Command(args ...string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		// Only a NUL cannot be quoted, and no argument can hold one.
		words[i], _ = syntax.Quote(strings.ReplaceAll(arg, "\x00", `\x00`), syntax.LangBash)
	}
	return strings.Join(words, " ")
}
