// Package document writes values as YAML that reads well in a review, and
// digests a document by its content rather than its spelling.
package document

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML writes a struct or map by its JSON tags, with fields in their declared
// order and text of several lines as blocks.
func YAML(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	root, err := nextNode(decoder)
	if err != nil {
		return nil, err
	}
	return Encode(root)
}

// Encode lays a tree out as kubectl does.
func Encode(root *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func nextNode(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Delim:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for decoder.More() {
			child, err := nextNode(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err := decoder.Token()
		return node, err
	case string:
		return textNode(token), nil
	}
	literal, err := json.Marshal(token)
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(literal)}, err
}

// YAML 1.1 readers, kubectl among them, take these for booleans, base-60 numbers or merges.
var ambiguous = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|<<|=|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?)$`)

func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	switch {
	case strings.ContainsAny(text, "\r\u0085\u2028\u2029\ufeff"), ambiguous.MatchString(text):
		node.Style = yaml.DoubleQuotedStyle
	case !strings.Contains(text, "\n"):
	case strings.ContainsAny(text[:1], " \t\n"), strings.HasSuffix(text, "\n\n"):
		// A block would need indentation and chomping hints, which editors break.
		node.Style = yaml.DoubleQuotedStyle
	default:
		node.Style = yaml.LiteralStyle
	}
	return node
}
