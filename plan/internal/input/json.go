package input

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAMLToJSON converts YAML documents to JSON documents. Each value stays on its
// line, so that a later fault can name it. firstLine is where text starts in its file.
func YAMLToJSON(file string, text []byte, firstLine int) ([]byte, error) {
	p, c := parser{file: file, firstLine: firstLine}, converter{line: 1, out: make([]byte, 0, len(text))}
	err := p.each(text, func(root *yaml.Node) error {
		c.value(root)
		c.out = append(c.out, ' ')
		return nil
	})
	return c.out, err
}

// JSON converts what Document returned.
func JSON(root *yaml.Node) []byte {
	c := converter{line: 1}
	c.value(root)
	return c.out
}

type converter struct {
	line int
	out  []byte
}

func (c *converter) moveTo(n *yaml.Node) {
	for ; c.line < n.Line; c.line++ {
		c.out = append(c.out, '\n')
	}
}

func (c *converter) value(n *yaml.Node) {
	c.moveTo(n)
	switch n.Kind {
	case yaml.MappingNode:
		c.out = append(c.out, '{')
		for entry := range slices.Chunk(n.Content, 2) {
			c.moveTo(entry[0])
			c.text(entry[0].Value)
			c.out = append(c.out, ':')
			c.value(entry[1])
			c.out = append(c.out, ',')
		}
		c.close('}')
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for _, item := range n.Content {
			c.value(item)
			c.out = append(c.out, ',')
		}
		c.close(']')
	default:
		c.scalar(n)
	}
}

// close replaces the comma after the last member, if there was one.
func (c *converter) close(bracket byte) {
	if last := len(c.out) - 1; c.out[last] == ',' {
		c.out[last] = ' '
	}
	c.out = append(c.out, bracket)
}

func (c *converter) scalar(n *yaml.Node) {
	switch tag := n.ShortTag(); tag {
	case "!!null":
		c.out = append(c.out, "null"...)
		return
	case "!!bool", "!!int", "!!float":
		// The spelling is kept where JSON allows it: version 1.30 is not 1.3.
		if json.Valid([]byte(n.Value)) && n.Style == 0 {
			c.out = append(c.out, n.Value...)
			return
		}
		var value any
		if n.Decode(&value) == nil {
			if encoded, err := json.Marshal(value); err == nil {
				c.out = append(c.out, encoded...)
				return
			}
		}
	}
	c.text(n.Value)
}

func (c *converter) text(s string) {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		encoded, _ := json.Marshal(s) // A string always encodes.
		c.out = append(c.out, encoded...)
		return
	}
	c.out = append(append(append(c.out, '"'), s...), '"')
}
