package userdata

import (
	"fmt"
	"regexp"
	"strings"
)

// psStatement is a top-level PowerShell statement. No Go library parses
// PowerShell, so this follows only quoting, comments and brackets, which is
// enough to tell statements and arguments apart.
type psStatement struct {
	start, end, line int
	words            []string
}

func splitPowerShell(src string) ([]psStatement, error) {
	var statements []psStatement
	var current psStatement
	wordStart, depth, line := -1, 0, 1
	endWord := func(at int) {
		if wordStart >= 0 {
			current.words, current.end = append(current.words, src[wordStart:at]), at
		}
		wordStart = -1
	}
	endStatement := func(at int) {
		if endWord(at); current.words != nil {
			statements = append(statements, current)
		}
		current = psStatement{}
	}
	for i := 0; i < len(src); {
		length, blank := psToken(src[i:], i == 0 || strings.ContainsRune(" \t\n;({", rune(src[i-1])))
		switch c := src[i]; {
		case length < 0:
			return nil, fmt.Errorf("a string or comment that starts on line %d is not closed", line)
		case depth == 0 && (c == ';' || c == '\n' && (i == 0 || src[i-1] != '|')):
			endStatement(i)
		case blank:
			if depth == 0 {
				endWord(i)
			}
		default:
			if wordStart < 0 {
				if wordStart = i; current.words == nil {
					current.start, current.line = i, line
				}
			}
			switch c {
			case '(', '{':
				depth++
			case ')', '}':
				if depth--; depth < 0 {
					return nil, fmt.Errorf("line %d closes a bracket that is not open", line)
				}
			}
		}
		line += strings.Count(src[i:i+length], "\n")
		i += length
	}
	if depth > 0 {
		return nil, fmt.Errorf("a bracket in the statement on line %d is not closed", current.line)
	}
	endStatement(len(src))
	return statements, nil
}

// psToken returns the length of the string, comment, escape or character that
// text starts with, or -1 if it has no end, and whether it counts as a blank.
func psToken(text string, wordStart bool) (length int, blank bool) {
	through := func(opening int, closing string) int {
		if at := strings.Index(text[opening:], closing); at >= 0 {
			return opening + at + len(closing)
		}
		return -1
	}
	switch {
	case strings.HasPrefix(text, "<#"):
		return through(2, "#>"), true
	case text[0] == '#' && wordStart:
		comment, _, _ := strings.Cut(text, "\n")
		return len(comment), true
	case strings.HasPrefix(text, "@\"\n"), strings.HasPrefix(text, "@'\n"):
		return through(2, "\n"+text[1:2]+"@"), false
	case text[0] == '\'':
		return through(1, "'"), false
	case text[0] == '"':
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case '`':
				i++
			case '"':
				return i + 1, false
			}
		}
		return -1, false
	case text[0] == '`' && len(text) > 1:
		return 2, text[1] == '\n'
	}
	return 1, text[0] == ' ' || text[0] == '\t' || text[0] == '\n'
}

var psExpansion = regexp.MustCompile("`.|\"\"|\\$\\([^)]*\\)|\\$\\{[^}]*\\}|\\$[\\w:]+")

// psValue returns the value of one argument, given the variables that are known.
func psValue(word string, known map[string]string) string {
	quotedBy := func(quote string) bool {
		return len(word) >= 2 && word[:1] == quote && word[len(word)-1:] == quote
	}
	switch {
	case quotedBy("'"):
		return strings.ReplaceAll(word[1:len(word)-1], "''", "'")
	case quotedBy(`"`):
		word = word[1 : len(word)-1]
	case strings.ContainsAny(word, `(@[{"'`), strings.HasPrefix(word, "$") && strings.Contains(word, "."):
		return computed(word)
	}
	size := 0
	return psExpansion.ReplaceAllStringFunc(word, func(match string) string {
		if match[0] != '$' {
			return match[1:]
		}
		value, ok := known[strings.ToLower(strings.Trim(match, "${}"))]
		if size += len(value); ok && size <= maxValue {
			return value
		}
		return computed(match)
	})
}
