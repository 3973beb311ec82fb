package report

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/shell"
)

// Escape returns text as one line that is safe to print on a terminal. Control
// characters, line breaks, direction overrides and invalid UTF-8 become Go escapes.
func Escape(text string) string { return escapeExcept(text, "") }

// escapeLines is Escape for text whose lines and tabs matter.
func escapeLines(text string) string { return escapeExcept(text, "\n\t") }

func escapeExcept(text, kept string) string {
	var out strings.Builder
	out.Grow(len(text))
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if invalid := r == utf8.RuneError && size == 1; !invalid && (unicode.IsGraphic(r) || strings.ContainsRune(kept, r)) {
			out.WriteString(text[:size])
		} else {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// Command joins arguments into a line that a shell reads back as those arguments.
func Command(args ...string) string { return shell.Command(args...) }
