package input_test

import (
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/input"
)

func TestSyntaxErrorsNameTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb: 2\nc: [1\nd: 4\n":   "f:3: invalid YAML: did not find expected ',' or ']'",
		"a: 1\nb: {c: 1\nd: 4\n":      "f:2: invalid YAML: did not find expected ',' or '}'",
		"a: 1\nb: ]\n":                "f:2: invalid YAML: did not find expected node content",
		"a: 1\nb: 2\n- c\n":           "f:3: invalid YAML: did not find expected key",
		"a: 1\nb: c: d\n":             "f:2: invalid YAML: mapping values",
		"a: 1\nb: @c\n":               "f:2: invalid YAML: found character",
		"a:\n  b: 1\nc:\n\td: 1\n":    "f:4: invalid YAML: the line is indented with a tab",
		"a:\u00a01\nb: 2\n":           "f:1: invalid YAML: the line has a no-break space",
		"```yaml\na: 1\n```\n":        "f:1: invalid YAML: the line is a Markdown fence",
		"a: 1\n{{- if .Values.b }}\n": "f:2: this is an unrendered template",
	} {
		if _, err := input.YAMLToJSON("f", []byte(text), 1); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
