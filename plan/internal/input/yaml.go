package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxDepth is how deeply values may nest.
	MaxDepth = 200
	// maxAliasBytes is how much aliases may add to one text.
	maxAliasBytes = 4 << 20
)

// Document parses a file of one YAML document, in which no key repeats. It
// returns nil if there is none. The tree has no aliases or merges left, and
// the *Error has no File.
func Document(text []byte) (*yaml.Node, error) {
	var only *yaml.Node
	p := parser{firstLine: 1, uniqueKeys: true}
	err := p.each(text, func(root *yaml.Node) error {
		if only != nil {
			return p.fault(root, "a second document starts here", "Keep one")
		}
		only = root
		return nil
	})
	if err != nil {
		return nil, err
	}
	return only, nil
}

// IsNull reports whether a value was left out.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// parser is the way in for all YAML that a user gives: plans, configs and dumps.
type parser struct {
	file string
	// firstLine is where the text starts in its file.
	firstLine  int
	uniqueKeys bool
	aliasDepth int
	aliasBytes int
}

// each passes on the documents that are not empty.
func (p *parser) each(text []byte, use func(root *yaml.Node) error) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(p.file, text, p.firstLine, err)
		}
		root, err := p.resolve(document.Content[0], 0)
		if err == nil && !IsNull(root) {
			err = use(root)
		}
		if err != nil {
			return err
		}
	}
}

func (p *parser) fault(n *yaml.Node, cause, fix string) error {
	return &Error{File: p.file, Line: p.firstLine + n.Line - 1, Cause: cause, Fix: fix}
}

// resolve puts in each alias's place the value that it names. It walks that value
// every time, as later readers will, so that the limits bound their work too.
func (p *parser) resolve(n *yaml.Node, depth int) (*yaml.Node, error) {
	if p.aliasDepth > 0 {
		p.aliasBytes += len(n.Value) + 16
	}
	switch {
	case p.aliasBytes > maxAliasBytes:
		return nil, p.fault(n, fmt.Sprintf("YAML aliases expand beyond the limit of %d MiB", maxAliasBytes>>20), "Write the values out")
	case depth > MaxDepth:
		return nil, p.fault(n, fmt.Sprintf("values nest beyond the limit of %d levels", MaxDepth), "Check that it is the right file")
	case n.Kind == yaml.AliasNode:
		p.aliasDepth++
		defer func() { p.aliasDepth-- }()
		return p.resolve(n.Alias, depth+1)
	}
	for i, child := range n.Content {
		resolved, err := p.resolve(child, depth+1)
		if err != nil {
			return nil, err
		}
		n.Content[i] = resolved
	}
	if n.Kind != yaml.MappingNode {
		return n, nil
	}
	if err := p.checkKeys(n); err != nil {
		return nil, err
	}
	return n, p.merge(n)
}

func (p *parser) checkKeys(mapping *yaml.Node) error {
	lines := map[string]int{}
	for entry := range slices.Chunk(mapping.Content, 2) {
		switch key := entry[0]; {
		case key.Kind != yaml.ScalarNode:
			return p.fault(key, unrendered, renderIt)
		case !p.uniqueKeys, isMerge(key):
		case lines[key.Value] != 0:
			return p.fault(key, fmt.Sprintf("%.60q was already given on line %d", key.Value, lines[key.Value]), "Keep one")
		default:
			lines[key.Value] = key.Line
		}
	}
	return nil
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

// merge leaves a mapping with its own entries, then those that it takes in with "<<".
func (p *parser) merge(mapping *yaml.Node) error {
	if !slices.ContainsFunc(mapping.Content, isMerge) {
		return nil
	}
	var entries, sources []*yaml.Node
	given := map[string]bool{}
	for entry := range slices.Chunk(mapping.Content, 2) {
		switch key, value := entry[0], entry[1]; {
		case !isMerge(key):
			given[key.Value], entries = true, append(entries, entry...)
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return p.fault(source, `"<<" needs a mapping`, "Correct the YAML")
		}
		for entry := range slices.Chunk(source.Content, 2) {
			if key := entry[0].Value; !given[key] {
				given[key], entries = true, append(entries, entry...)
			}
		}
	}
	mapping.Content = entries
	return nil
}
