package dump

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/input"
)

// splitter walks the top levels of JSON documents and hands on the objects below them.
type splitter struct {
	file     string
	handler  Handler
	fromYAML bool
	source   *source
	decoder  *json.Decoder
	// open is the document being read. It outlives readJSON when YAML comes in parts.
	open *openDocument
}

type openDocument struct {
	Object
	firstKey string
	keys     map[string]bool
	lastLine int
}

// readJSON reads documents to the end of text. With unfinished, the last one goes on in the next call.
func (s *splitter) readJSON(text *bufio.Reader, firstLine int, unfinished bool) error {
	s.source = &source{file: s.file, text: text, line: firstLine}
	s.decoder = json.NewDecoder(s.source)
	for {
		token, err := s.decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = s.value(token, 0, unfinished)
		}
		if err != nil {
			return s.explain(err)
		}
	}
}

// value reads a document, or a list of them as --query and jq --slurp make.
func (s *splitter) value(first json.Token, depth int, unfinished bool) error {
	if depth > input.MaxDepth {
		return s.tooDeep()
	}
	switch first {
	case json.Delim('{'):
		if err := s.members(); err != nil || unfinished && depth == 0 {
			return err
		}
		return s.finish()
	case json.Delim('['):
		for s.decoder.More() {
			token, err := s.decoder.Token()
			if err == nil {
				err = s.value(token, depth+1, false)
			}
			if err != nil {
				return err
			}
		}
		_, err := s.decoder.Token()
		return err
	case nil:
		return nil
	}
	return s.handler.Handle(Object{JSON: []byte("{}"), File: s.file, Line: s.line()})
}

func (s *splitter) members() error {
	s.begin()
	for s.decoder.More() {
		token, err := s.decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if s.handler.Unwraps(key, s.open.Document) {
			err = s.unwrap(key)
		} else {
			err = s.keep(key)
		}
		if err != nil {
			return err
		}
	}
	_, err := s.decoder.Token()
	return err
}

func (s *splitter) begin() {
	if s.open == nil {
		line := s.line()
		s.open = &openDocument{Object: Object{JSON: []byte("{"), File: s.file, Line: line}, keys: map[string]bool{}, lastLine: line}
	}
}

func (s *splitter) finish() error {
	rest := s.open.Object
	s.open = nil
	rest.JSON = append(rest.JSON, '}')
	return s.handOn(rest)
}

func (s *splitter) handOn(o Object) error {
	if bytes.Count(o.JSON, []byte(",")) > maxObjectValues {
		return tooLarge(s.file, o.Line)
	}
	s.source.sinceObject, o.FromYAML = 0, s.fromYAML
	return s.handler.Handle(o)
}

func (s *splitter) keep(key string) error {
	value, err := s.next()
	if err != nil {
		return err
	}
	// YAML outputs appended to one file have nothing between them.
	if key == s.open.firstKey && s.open.keys[key] {
		if err := s.finish(); err != nil {
			return err
		}
		s.begin()
		s.open.Line, s.open.lastLine = value.Line, value.Line
	}
	if s.open.keys[key] {
		return value.Fault(fmt.Sprintf("the key %.60q appears twice", key), "Put a line of --- between documents")
	}
	return s.open.add(key, value)
}

func (d *openDocument) add(key string, value Object) error {
	if len(d.keys) == 0 {
		d.firstKey = key
	} else {
		d.JSON = append(d.JSON, ',')
	}
	d.keys[key] = true
	d.Document.note(key, value.JSON)
	// Lines only matter in a document that is kept whole, and a list may span millions.
	if !d.Wrapper {
		d.JSON = append(d.JSON, bytes.Repeat(newline, max(value.Line-d.lastLine, 0))...)
		d.lastLine = value.Line + bytes.Count(value.JSON, newline)
	}
	name, _ := json.Marshal(key) // A string always encodes.
	d.JSON = append(append(append(d.JSON, name...), ':'), value.JSON...)
	if len(d.JSON) > maxObjectBytes {
		return tooLarge(d.File, d.Line)
	}
	return nil
}

// unwrap hands on the object, or the list of objects, under key. Other values stay in the document.
func (s *splitter) unwrap(key string) error {
	if s.peek() != '[' {
		value, err := s.next()
		if err != nil {
			return err
		}
		if value.JSON[0] != '{' {
			return s.open.add(key, value)
		}
		return s.emit(key, value)
	}
	if _, err := s.decoder.Token(); err != nil {
		return err
	}
	line, objects := s.line(), 0
	var others [][]byte
	for s.decoder.More() {
		value, err := s.next()
		switch {
		case err != nil:
			return err
		case value.JSON[0] == '{':
			objects++
			if err := s.emit(key, value); err != nil {
				return err
			}
		case string(value.JSON) == "null":
		case objects > 0 || len(others) > maxObjectValues:
			return value.Fault(fmt.Sprintf("%s must be a list of objects", key), "Save the command's output again, without --query")
		default:
			others = append(others, value.JSON)
		}
	}
	if _, err := s.decoder.Token(); err != nil || objects > 0 {
		return err
	}
	return s.open.add(key, Object{JSON: fmt.Appendf(nil, "[%s]", bytes.Join(others, []byte(","))), Line: line})
}

func (s *splitter) emit(key string, value Object) error {
	s.open.Wrapper = true
	value.Key, value.Document = key, s.open.Document
	return s.handOn(value)
}

func (s *splitter) next() (Object, error) {
	var raw json.RawMessage
	if err := s.decoder.Decode(&raw); err != nil {
		return Object{}, err
	}
	return Object{JSON: raw, File: s.file, Line: s.line() - bytes.Count(raw, newline)}, nil
}

// peek returns the first byte of the value after the key just read.
func (s *splitter) peek() byte {
	buffered, _ := io.ReadAll(s.decoder.Buffered())
	for _, ahead := range [][]byte{buffered, s.source.ahead()} {
		if rest := bytes.TrimLeft(ahead, ": \t\r\n"); len(rest) > 0 {
			return rest[0]
		}
	}
	return 0
}

// line is where the decoder stands.
func (s *splitter) line() int {
	var unread lineCounter
	_, _ = io.Copy(&unread, s.decoder.Buffered())
	return s.source.line - int(unread)
}

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, newline))
	return len(p), nil
}

func (s *splitter) tooDeep() error {
	return &input.Error{File: s.file, Line: s.line(), Cause: "values nest beyond the limit", Fix: "Check that it is the right file"}
}

func (s *splitter) explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return &input.Error{File: s.file, Line: s.source.line, Cause: "the file is truncated: the JSON stops part-way", Fix: "Save it again"}
	}
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return err
	}
	// A stream's offsets leave out its tokens, so the value at fault is scanned again.
	line := s.line()
	unread, _ := io.ReadAll(s.decoder.Buffered())
	if again, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(unread, new(json.RawMessage))); ok && again.Error() == syntax.Error() {
		line += bytes.Count(unread[:max(again.Offset-1, 0)], newline)
	}
	if bytes.HasSuffix([]byte(syntax.Error()), []byte("exceeded max depth")) {
		return s.tooDeep()
	}
	return &input.Error{File: s.file, Line: line, Cause: "invalid JSON: " + syntax.Error(),
		Fix: "Save the command's output again with nothing else in the file, and render any template"}
}
