// Package document writes values as YAML that reads well in a review, and
// digests a document by its content rather than its spelling.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
	return FromJSON(text)
}

// FromJSON is YAML for a value that json.Marshal has encoded already.
func FromJSON(text []byte) ([]byte, error) {
	var encoding errgroup.Group
	encoding.SetLimit(runtime.GOMAXPROCS(0))
	var pieces []*bytes.Buffer
	err := split(text, func(piece []byte) {
		out := &bytes.Buffer{}
		pieces = append(pieces, out)
		encoding.Go(func() error { return encode(out, piece) })
	})
	if err := errors.Join(err, encoding.Wait()); err != nil {
		return nil, err
	}
	var whole []byte
	for _, piece := range pieces {
		whole = append(whole, piece.Bytes()...)
	}
	return whole, nil
}

// split cuts a JSON document into smaller ones whose YAML, run together, is its own.
func split(text []byte, emit func(piece []byte)) error {
	if !bytes.HasPrefix(text, []byte(`{"`)) {
		emit(text)
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		name, _ := json.Marshal(key) // A string always encodes.
		// Only the first part of a value has its key.
		emitPart := func(part []byte) {
			if name != nil {
				part, name = fmt.Appendf(nil, "{%s:%s}", name, part), nil
			}
			emit(part)
		}
		if bytes.HasPrefix(text[decoder.InputOffset():], []byte(":[{")) {
			err = splitList(decoder, emitPart)
		} else {
			var value json.RawMessage
			err = decoder.Decode(&value)
			emitPart(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// splitList cuts the list that comes next, which is not empty, into shorter ones.
func splitList(decoder *json.Decoder, emit func(list []byte)) error {
	if _, err := decoder.Token(); err != nil {
		return err
	}
	var list []byte
	for decoder.More() {
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		list = append(append(list, ','), item...)
		if len(list) > pieceBytes || !decoder.More() {
			list[0] = '['
			emit(append(list, ']'))
			list = nil
		}
	}
	_, err := decoder.Token()
	return err
}

func encode(out io.Writer, text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	root, err := nextNode(decoder)
	if err != nil {
		return err
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(root); err != nil {
		return err
	}
	return encoder.Close()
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

// isAmbiguous spares most texts the pattern: only a number is longer than "yes".
func isAmbiguous(text string) bool {
	return (len(text) <= len("yes") || strings.ContainsAny(text[:1], "+-0123456789")) && ambiguous.MatchString(text)
}

func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	switch {
	case strings.ContainsAny(text, "\r\u0085\u2028\u2029\ufeff"), isAmbiguous(text):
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
