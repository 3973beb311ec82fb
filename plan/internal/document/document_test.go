package document_test

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/document"
)

// Every text of up to three of these pieces must read back the same in YAML 1.2 and in kubectl's 1.1.
func TestTextStaysText(t *testing.T) {
	pieces := []string{"", "a", " ", "\t", "\n", "\r", "#", ": ", "- ", "---", "no", "1", ":30", ".10", "~", "<<", "\u2028", "\x1b", "2025-01-02", "'"}
	var items []map[string][]string
	for _, a := range pieces {
		for _, b := range pieces {
			var texts []string
			for _, c := range pieces {
				texts = append(texts, a+b+c)
			}
			items = append(items, map[string][]string{a + b: texts})
		}
	}
	want := map[string][]map[string][]string{"items": items, "more": items[:1]}
	text, err := document.YAML(want)
	if err != nil {
		t.Fatal(err)
	}
	var byV3, byKubectl any
	if err := errors.Join(yamlv3.Unmarshal(text, &byV3), yaml.Unmarshal(text, &byKubectl)); err != nil {
		t.Fatal(err)
	}
	var generic any
	if asJSON, err := json.Marshal(want); err != nil || json.Unmarshal(asJSON, &generic) != nil {
		t.Fatal(err)
	}
	for _, got := range []any{byV3, byKubectl} {
		if diff := cmp.Diff(generic, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestDigestTellsNearlyEqualDocumentsApart(t *testing.T) {
	seen := map[string]any{}
	for _, value := range []any{
		nil, "", "1", 1.0, true, "true", []any{}, map[string]any{}, []any{"a", "b"}, []any{"b", "a"}, []any{"ab"},
		[]any{[]any{"a"}, "b"}, map[string]any{"a": "b"}, map[string]any{"a": nil},
	} {
		digest := document.Digest(value)
		if other, taken := seen[digest]; taken {
			t.Errorf("%#v and %#v share a digest", value, other)
		}
		seen[digest] = value
	}
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path, full := filepath.Join(dir, "plan.yaml"), errors.New("the disk is full")
	if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := document.WriteFile(path, func(w io.Writer) error {
		_, err := io.WriteString(w, "half of the n")
		return errors.Join(err, full)
	})
	text, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(dir); !errors.Is(err, full) || string(text) != "old" || len(files) != 1 {
		t.Errorf("got the error %v, the text %q and the files %v", err, text, files)
	}
}
