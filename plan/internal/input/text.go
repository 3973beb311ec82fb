package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// A dump of identical pods shrinks about 200 times; gzip's own ceiling is 1,032.
	maxExpansion = 500
	// Below this size any expansion is harmless.
	freeExpansion = 64 << 20
)

// Open returns the text in r as UTF-8 without a byte order mark. It undoes gzip
// and UTF-16. Reading fails with an *Error, at the latest after limit bytes.
func Open(file string, r io.Reader, limit int64) (io.Reader, error) {
	stored := &countingReader{r: r}
	text := bufio.NewReader(stored)
	if start, _ := text.Peek(2); bytes.Equal(start, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(text)
		if err != nil {
			return nil, ReadError(file, err)
		}
		text = bufio.NewReader(unzipped)
	}
	return &boundedReader{file: file, text: asUTF8(text), stored: stored, limit: limit}, nil
}

// ReadAll is Open for a file that is parsed whole. It also turns CRLF into LF.
func ReadAll(file string, r io.Reader, limit int64) ([]byte, error) {
	text, err := Open(file, r, limit)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(text)
	if err != nil {
		return nil, err
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), nil
}

// ReadError explains why a file could not be opened or read to its end.
func ReadError(file string, err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return &Error{File: file, Cause: "the compressed file is truncated", Fix: "Save or copy it again"}
	}
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return &Error{File: file, Cause: path.Err.Error(), Fix: "Check the path and its permissions"}
	}
	return &Error{File: file, Cause: "cannot be read: " + err.Error(), Fix: "Save or copy it again"}
}

func asUTF8(text *bufio.Reader) io.Reader {
	start, _ := text.Peek(4)
	utf16 := func(order unicode.Endianness) io.Reader {
		return transform.NewReader(text, unicode.UTF16(order, unicode.UseBOM).NewDecoder())
	}
	switch {
	case len(start) < 2:
	case bytes.HasPrefix(start, []byte("\xef\xbb\xbf")):
		_, _ = text.Discard(3)
	case start[0] == 0xff && start[1] == 0xfe, start[0] != 0 && start[1] == 0:
		return utf16(unicode.LittleEndian)
	case start[0] == 0xfe && start[1] == 0xff, start[0] == 0 && start[1] != 0:
		return utf16(unicode.BigEndian)
	}
	return text
}

type countingReader struct {
	r io.Reader
	n int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.n += int64(n)
	return n, err
}

type boundedReader struct {
	file     string
	text     io.Reader
	stored   *countingReader
	n, limit int64
	err      error
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.text.Read(p)
	b.n += int64(n)
	switch {
	case b.n > b.limit:
		b.err = &Error{File: b.file, Cause: fmt.Sprintf("is larger than the limit of %d MiB", b.limit>>20), Fix: "Check that it is the right file"}
	case b.n > freeExpansion && b.n > maxExpansion*b.stored.n:
		b.err = &Error{File: b.file, Cause: fmt.Sprintf("expands beyond the limit of %d times its compressed size", maxExpansion), Fix: "If it is the right file, unpack it first"}
	case err == io.EOF:
		b.err = err
	case err != nil:
		b.err = ReadError(b.file, err)
	}
	return n, b.err
}
