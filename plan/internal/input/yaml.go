package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxDepth is how deeply values may nest.
	MaxDepth = 200
	// maxAliasBytes is how much aliases may add to one document.
	maxAliasBytes = 4 << 20
)

// YAMLToJSON converts YAML documents to JSON documents. Each value stays on its
// line, so that a later fault can name it. firstLine is where text starts in its file.
func YAMLToJSON(file string, text []byte, firstLine int) ([]byte, error) {
	c := converter{file: file, firstLine: firstLine, line: 1, out: make([]byte, 0, len(text))}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return c.out, nil
		} else if err != nil {
			return nil, SyntaxError(file, text, firstLine, err)
		}
		if root := document.Content[0]; root.ShortTag() != "!!null" {
			if err := c.value(root, 0); err != nil {
				return nil, err
			}
			c.out = append(c.out, ' ')
		}
	}
}

type converter struct {
	file            string
	firstLine, line int
	out             []byte
	aliasDepth      int
	aliasBytes      int
}

func (c *converter) fault(n *yaml.Node, cause, fix string) error {
	return &Error{File: c.file, Line: c.firstLine + n.Line - 1, Cause: cause, Fix: fix}
}

// visit moves the output to n's line and enforces the limits.
func (c *converter) visit(n *yaml.Node, depth int) error {
	for ; c.line < n.Line; c.line++ {
		c.out = append(c.out, '\n')
	}
	if c.aliasDepth > 0 {
		c.aliasBytes += len(n.Value) + 16
	}
	if c.aliasBytes > maxAliasBytes {
		return c.fault(n, fmt.Sprintf("YAML aliases expand beyond the limit of %d MiB", maxAliasBytes>>20), "Write the values out")
	}
	if depth > MaxDepth {
		return c.fault(n, fmt.Sprintf("values nest beyond the limit of %d levels", MaxDepth), "Check that it is the right file")
	}
	return nil
}

func (c *converter) value(n *yaml.Node, depth int) error {
	if err := c.visit(n, depth); err != nil {
		return err
	}
	switch n.Kind {
	case yaml.AliasNode:
		c.aliasDepth++
		defer func() { c.aliasDepth-- }()
		return c.value(n.Alias, depth+1)
	case yaml.MappingNode:
		c.out = append(c.out, '{')
		if err := c.members(n, depth, nil); err != nil {
			return err
		}
		c.close('}')
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for _, item := range n.Content {
			if err := c.value(item, depth+1); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
		c.close(']')
	default:
		c.scalar(n)
	}
	return nil
}

// close replaces the comma after the last member, if there was one.
func (c *converter) close(bracket byte) {
	if last := len(bytes.TrimRight(c.out, "\n")) - 1; c.out[last] == ',' {
		c.out[last] = ' '
	}
	c.out = append(c.out, bracket)
}

// members writes a mapping's own keys, then those it merges in with "<<".
// written is nil unless the mapping is itself being merged.
func (c *converter) members(n *yaml.Node, depth int, written map[string]bool) error {
	var merged []*yaml.Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		if err := c.visit(key, depth); err != nil {
			return err
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			return c.fault(key, unrendered, renderIt)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case !written[key.Value]:
			c.text(key.Value)
			c.out = append(c.out, ':')
			if err := c.value(value, depth+1); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
	}
	if written == nil && merged == nil {
		return nil
	}
	if written == nil {
		written = map[string]bool{}
	}
	for i := 0; i < len(n.Content); i += 2 {
		written[n.Content[i].Value] = true
	}
	return c.merge(merged, depth+1, written)
}

func (c *converter) merge(sources []*yaml.Node, depth int, written map[string]bool) error {
	c.aliasDepth++
	defer func() { c.aliasDepth-- }()
	for _, source := range sources {
		err := c.visit(source, depth)
		switch {
		case err != nil:
		case source.Kind == yaml.AliasNode:
			err = c.merge([]*yaml.Node{source.Alias}, depth+1, written)
		case source.Kind == yaml.SequenceNode:
			err = c.merge(source.Content, depth+1, written)
		case source.Kind == yaml.MappingNode:
			err = c.members(source, depth, written)
		default:
			err = c.fault(source, `"<<" needs a mapping`, "Correct the YAML")
		}
		if err != nil {
			return err
		}
	}
	return nil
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

// SyntaxError explains an error of the YAML library. firstLine is where text starts in its file.
func SyntaxError(file string, text []byte, firstLine int, err error) *Error {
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
