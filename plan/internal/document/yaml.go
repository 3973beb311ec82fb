// Package document writes values as YAML that reads well in a review, and
// digests a document by its content rather than its spelling.
package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
)

// The encoder keeps every event until it closes, so long lists go through it in pieces.
const pieceBytes = 16 << 10

// YAML writes a struct or map by its JSON tags, with fields in their declared
// order and text of several lines as blocks.
func YAML(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	pieces, err := split(text)
	if err != nil {
		return nil, err
	}
	var encoding errgroup.Group
	encoding.SetLimit(runtime.GOMAXPROCS(0))
	for i, piece := range pieces {
		encoding.Go(func() (err error) {
			pieces[i], err = encode(piece)
			return err
		})
	}
	if err := encoding.Wait(); err != nil {
		return nil, err
	}
	return bytes.Join(pieces, nil), nil
}

// split cuts a JSON document into smaller ones whose YAML, run together, is its own.
func split(text []byte) ([][]byte, error) {
	if !bytes.HasPrefix(text, []byte(`{"`)) {
		return [][]byte{text}, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	var pieces [][]byte
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		parts := splitList(value)
		name, _ := json.Marshal(key) // A string always encodes.
		parts[0] = fmt.Appendf(nil, "{%s:%s}", name, parts[0])
		pieces = append(pieces, parts...)
	}
	return pieces, nil
}

// splitList cuts a long list into shorter ones, and leaves any other value whole.
func splitList(value []byte) [][]byte {
	var items []json.RawMessage
	if len(value) <= pieceBytes || json.Unmarshal(value, &items) != nil {
		return [][]byte{value}
	}
	var lists [][]byte
	var list []byte
	for i, item := range items {
		list = append(append(list, ','), item...)
		if len(list) > pieceBytes || i == len(items)-1 {
			list[0] = '['
			lists, list = append(lists, append(list, ']')), nil
		}
	}
	return lists
}

func encode(text []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	root, err := nextNode(decoder)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	err = encoder.Close()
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
	case strings.ContainsAny(text, "\r\u0085\u2028\u2029\ufeff"), len(text) < 32 && ambiguous.MatchString(text):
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
