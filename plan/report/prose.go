package report

import (
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// passage is a run of prose, or of lines that are copied rather than read.
type passage struct {
	Text     string
	Verbatim bool
}

var commandOrIndented = regexp.MustCompile(`^\s|^(kubectl|aws|helm|eksctl|karpenter-migrate) -*[a-z]`)

// prose splits text into passages. Commands and indented lines are verbatim, as
// is everything after a line that ends in a colon.
func prose(text string) []passage {
	var passages []passage
	introduced := false
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		verbatim := introduced || commandOrIndented.MatchString(line)
		introduced = introduced || strings.HasSuffix(line, ":")
		if last := len(passages) - 1; last >= 0 && verbatim && passages[last].Verbatim {
			passages[last].Text += "\n" + line
		} else {
			passages = append(passages, passage{line, verbatim})
		}
	}
	return passages
}

// wrap breaks at spaces only, so that names and flags can still be copied whole.
func wrap(text string, limit int) []string {
	var lines []string
	for _, part := range prose(escapeLines(text)) {
		if part.Verbatim || ansi.StringWidth(part.Text) <= limit {
			lines = append(lines, strings.Split(part.Text, "\n")...)
			continue
		}
		line, used := "", 0
		for word := range strings.FieldsSeq(part.Text) {
			size := ansi.StringWidth(word)
			switch {
			case used == 0:
				line, used = word, size
			case used+1+size > limit:
				lines = append(lines, line)
				line, used = word, size
			default:
				line, used = line+" "+word, used+1+size
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// clip cuts the middle out of a long name: generated names differ at their ends.
func clip(text string, limit int) string {
	text = Escape(text)
	excess := ansi.StringWidth(text) - limit
	if excess <= 0 {
		return text
	}
	head := limit * 2 / 3
	return ansi.Truncate(text, head, "") + ansi.TruncateLeft(text, head+excess+1, "…")
}
