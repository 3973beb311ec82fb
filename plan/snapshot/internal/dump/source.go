package dump

import (
	"bufio"
	"bytes"
	"errors"
)

// source feeds the JSON decoder. It counts lines, bounds an object's size, and
// leaves out indentation, which is more than half of kubectl's output.
type source struct {
	file string
	text *bufio.Reader
	// line is the line of the next byte that Read returns.
	line        int
	sinceObject int
	pending     []byte
	midLine     bool
	err         error
}

// readAhead keeps the decoder's buffer short, as finding a line number scans it.
const readAhead = 4096

func (s *source) Read(p []byte) (int, error) {
	p = p[:min(len(p), readAhead)]
	n := 0
	for n < len(p) && s.fill() {
		copied := copy(p[n:], s.pending)
		s.pending = s.pending[copied:]
		n += copied
	}
	if s.sinceObject += n; s.sinceObject > maxObjectBytes {
		return 0, tooLarge(s.file, s.line)
	}
	s.line += bytes.Count(p[:n], newline)
	if n == 0 {
		return 0, s.err
	}
	return n, nil
}

// ahead returns the next bytes without consuming them.
func (s *source) ahead() []byte {
	s.pending = bytes.Clone(s.pending)
	next, _ := s.text.Peek(64)
	return append(s.pending[:len(s.pending):len(s.pending)], next...)
}

func (s *source) fill() bool {
	for len(s.pending) == 0 && s.err == nil {
		s.pending, s.err = s.text.ReadSlice('\n')
		if !s.midLine {
			// Files that were joined with cat each bring their byte order mark.
			s.pending = bytes.TrimPrefix(s.pending, byteOrderMark)
			if isSeparator(s.pending) {
				s.pending = s.pending[len("---"):]
			}
			s.pending = unindented(s.pending)
		}
		if s.midLine = errors.Is(s.err, bufio.ErrBufferFull); s.midLine {
			s.err = nil
		}
	}
	return len(s.pending) > 0
}

// unindented keeps the last byte of a line that is all spaces, since it may part two values.
func unindented(line []byte) []byte {
	start := 0
	for start < len(line)-1 && line[start] == ' ' {
		start++
	}
	return line[start:]
}

var byteOrderMark = []byte("\xef\xbb\xbf")
