package userdata

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decodeYAML refuses a document whose aliases would make it huge. The library
// counts the nodes that aliases add, but not their bytes.
func decodeYAML(document *yaml.Node, into any) error {
	if len(document.Content) == 0 {
		return nil
	}
	size := 0
	for pending := []*yaml.Node{document}; len(pending) > 0; {
		node := pending[len(pending)-1]
		pending = append(pending[:len(pending)-1], node.Content...)
		if node.Alias != nil {
			pending = append(pending, node.Alias)
		}
		if size += len(node.Value) + len(node.Content) + 1; size > maxSize {
			return errTooLarge
		}
	}
	return document.Decode(into)
}

func unmarshalYAML(text string, into any) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, err
	}
	return &document, decodeYAML(&document, into)
}

func child(parent map[string]any, key string) map[string]any {
	table, _ := parent[key].(map[string]any)
	return table
}

func dropEmpty(parent map[string]any, keys ...string) {
	for _, key := range keys {
		if table, ok := parent[key].(map[string]any); ok && len(table) == 0 || parent[key] == nil {
			delete(parent, key)
		}
	}
}

func encodeYAML(value any) (string, error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(value), encoder.Close())
	return out.String(), err
}
