package input_test

import (
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/input"
)

func TestADocumentAndADumpResolveAliasesAlike(t *testing.T) {
	for text, want := range map[string]string{
		"a: &x [1]\nb: *x":                                `{"a":[1],"b":[1]}`,
		"a: &x k\n*x : 2":                                 `{"a":"k","k":2}`,
		"a: &x {k: 1, l: 1}\nb: {<<: *x, k: 2}":           `{"a":{"k":1,"l":1},"b":{"k":2,"l":1}}`,
		"a: {<<: [{k: 1}, {k: 2, <<: {l: 3}}]}":           `{"a":{"k":1,"l":3}}`,
		"a: &x {<<: {k: 1}}\nb: &y {<<: *x}\nc: {<<: *y}": `{"a":{"k":1},"b":{"k":1},"c":{"k":1}}`,
		"---\n---\n'<<': 1.30\n---\n":                     `{"<<":1.30}`,
	} {
		root, err := input.Document([]byte(text))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		dump, err := input.YAMLToJSON("f", []byte(text), 1)
		for _, got := range [][]byte{input.JSON(root), dump} {
			if compact := strings.Join(strings.Fields(string(got)), ""); compact != want || err != nil {
				t.Errorf("%q: got %s, %v; want %s", text, compact, err, want)
			}
		}
	}
}

func TestADocumentIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n  b: 1\n  b: 2":  `line 3: "b" was already given on line 2`,
		"a: 1\n---\nb: 2":     "line 3: a second document",
		"a: 1\nb: {<<: text}": `line 2: "<<" needs a mapping`,
		"a: 1\nb: {{ .c }}":   "line 2: this is an unrendered template",
		"a: &x {<<: *x}":      "line 1: values nest beyond the limit",
	} {
		if _, err := input.Document([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
