// Package input reads text as people save it, and reports faults in it by file and line.
package input

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Error is a fault in a file that the user gave.
type Error struct {
	File string
	// Line counts from 1. It is 0 when the fault concerns the whole file.
	Line  int
	Cause string
	Fix   string
}

func (e *Error) Error() string {
	text := e.Cause
	switch {
	case e.File != "" && e.Line > 0:
		text = fmt.Sprintf("%s:%d: %s", e.File, e.Line, text)
	case e.File != "":
		text = e.File + ": " + text
	case e.Line > 0:
		text = fmt.Sprintf("line %d: %s", e.Line, text)
	}
	if e.Fix != "" {
		text += ". " + e.Fix
	}
	return Printable(text)
}

// Printable escapes control characters, so that a file's text cannot drive a terminal.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
