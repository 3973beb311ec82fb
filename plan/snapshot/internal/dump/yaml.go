package dump

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/input"
)

// partBytes is how much of a long list is parsed at a time. An alias cannot reach into an earlier part.
const partBytes = 1 << 20

var listKey = regexp.MustCompile(`^(\w+):\s*$`)

// yamlPart gathers lines until they can be parsed: a document, or the next items of a long list.
type yamlPart struct {
	text      []byte
	firstLine int
	// inList is set within a list that may be cut between items. keyLine opened
	// it, and is empty if the document itself is the list.
	inList  bool
	keyLine []byte
	// indent is the column of the list's dashes, or -1 before its first item.
	indent     int
	hasContent bool
}

func (s *splitter) readYAML(text *bufio.Reader) error {
	part := yamlPart{firstLine: 1, inList: true, indent: -1}
	var line []byte
	for number := 1; ; number++ {
		var readErr error
		if line, readErr = readLine(text, line[:0]); readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		line = bytes.TrimPrefix(line, byteOrderMark)
		if isSeparator(line) && part.hasContent {
			if err := s.parse(&part, false); err != nil {
				return err
			}
			part = yamlPart{text: part.text[:0], firstLine: number, inList: true, indent: -1}
		} else if part.startsItem(line, s.handler) && len(part.text) > partBytes {
			if err := s.parse(&part, true); err != nil {
				return err
			}
			part.text = append(part.text[:0], part.keyLine...)
			part.firstLine = number - bytes.Count(part.keyLine, newline)
		}
		if part.text = append(part.text, line...); len(part.text) > maxObjectBytes {
			return tooLarge(s.file, part.firstLine)
		}
		if readErr != nil {
			return s.parse(&part, false)
		}
	}
}

// startsItem follows the document's outline, and reports whether the list can be cut before line.
func (p *yamlPart) startsItem(line []byte, h Handler) bool {
	content := bytes.TrimLeft(line, " ")
	indent := len(line) - len(content)
	if len(bytes.TrimSpace(content)) == 0 || content[0] == '#' || line[0] == '%' || isSeparator(line) {
		return false
	}
	p.hasContent = true
	dash := startsWithWord(content, "-")
	switch {
	case indent == 0 && !dash:
		match := listKey.FindSubmatch(line)
		p.inList = match != nil && h.Unwraps(string(match[1]), Type{})
		p.keyLine, p.indent = bytes.Clone(line), -1
	case p.indent < 0:
		p.inList, p.indent = p.inList && dash, indent
	default:
		return p.inList && dash && indent == p.indent
	}
	return false
}

func (s *splitter) parse(part *yamlPart, unfinished bool) error {
	values := 0
	for _, mark := range []string{"\n", ",", "- "} {
		values = max(values, bytes.Count(part.text, []byte(mark)))
	}
	if values > maxObjectValues {
		return tooLarge(s.file, part.firstLine)
	}
	converted, err := input.YAMLToJSON(s.file, part.text, part.firstLine)
	if err != nil {
		return err
	}
	return s.readJSON(bufio.NewReader(bytes.NewReader(converted)), part.firstLine, unfinished)
}

// readLine stops early in a line that is beyond the size limit.
func readLine(text *bufio.Reader, line []byte) ([]byte, error) {
	for len(line) <= maxObjectBytes {
		more, err := text.ReadSlice('\n')
		if line = append(line, more...); !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
	return line, nil
}

func isSeparator(line []byte) bool { return startsWithWord(line, "---") }

func startsWithWord(line []byte, word string) bool {
	rest, found := bytes.CutPrefix(line, []byte(word))
	return found && (len(rest) == 0 || rest[0] <= ' ')
}
