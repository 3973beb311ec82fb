package input

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	unrendered = "this is an unrendered template"
	renderIt   = "Render it first (helm template, envsubst), or save the live object with kubectl get -o yaml"
)

var (
	yamlFault = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	// The library's parser counts lines from zero, and its scanner from one.
	parserFault = regexp.MustCompile(`^did not find expected (<|node content|'-' indicator|key|',' or )|^found (undefined tag handle|duplicate %|incompatible YAML)`)
	// Slips that do not show on a screen, or that the library's message does not name.
	slips = []struct {
		pattern *regexp.Regexp
		cause   string
	}{
		{regexp.MustCompile(`^ *\t[ \t]*[^\s#]`), "the line is indented with a tab; use spaces"},
		{regexp.MustCompile(`^[\s-]*(\x{a0}|[\w./-]+:\x{a0})`), "the line has a no-break space; use a plain one"},
		{regexp.MustCompile("^```"), "the line is a Markdown fence; remove it"},
	}
	// A template action, or a placeholder alone on its line.
	placeholder = regexp.MustCompile(`^[^"'#]*(\{\{|\{%|<%|%\{)|^\s*(\$\{?\w+\}?|[A-Z][A-Z0-9]*(_[A-Z0-9]+)+)\s*$`)
)

// syntaxError explains an error of the YAML library. firstLine is where text starts in its file.
func syntaxError(file string, text []byte, firstLine int, err error) *Error {
	line, cause := 1, err.Error()
	if match := yamlFault.FindStringSubmatch(cause); match != nil {
		line, _ = strconv.Atoi(match[1])
		if cause = match[2]; parserFault.MatchString(cause) {
			line++
		}
		line = max(line, 1)
	}
	// The parser notices a placeholder or a slip a line or two away from it.
	number := 0
	for content := range bytes.Lines(text) {
		if number++; number < line-2 || number > line+2 {
			continue
		}
		if placeholder.Match(content) {
			return &Error{File: file, Line: firstLine + number - 1, Fix: renderIt,
				Cause: fmt.Sprintf("%s: %.60q is not valid YAML", unrendered, bytes.TrimSpace(content))}
		}
		for _, slip := range slips {
			if slip.pattern.Match(content) {
				return &Error{File: file, Line: firstLine + number - 1, Cause: "invalid YAML: " + slip.cause, Fix: "Correct the YAML"}
			}
		}
	}
	fix := "Correct the YAML, or save the file again"
	if strings.Contains(cause, "end of stream") {
		cause, fix = "the file is truncated or a quote is not closed", "Save it again"
	}
	return &Error{File: file, Line: firstLine + line - 1, Cause: "invalid YAML: " + cause, Fix: fix}
}
