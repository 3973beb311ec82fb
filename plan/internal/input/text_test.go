package input_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/input"
)

func TestReadAllGivesPlainText(t *testing.T) {
	for name, stored := range map[string]string{
		"UTF-8":    "\ufeffa: é\r\n",
		"UTF-16LE": "\xff\xfea\x00:\x00 \x00\xe9\x00\r\x00\n\x00",
	} {
		if got, err := input.ReadAll("f", strings.NewReader(stored), 1<<20); err != nil || string(got) != "a: é\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestSizeAndExpansionAreLimited(t *testing.T) {
	var mebibyte bytes.Buffer
	w := gzip.NewWriter(&mebibyte)
	if _, err := w.Write(bytes.Repeat([]byte(" "), 1<<20)); err != nil || w.Close() != nil {
		t.Fatal("cannot compress")
	}
	for limit, want := range map[int64]string{2 << 20: "limit of 2 MiB", 1 << 40: "500 times its compressed size"} {
		text, err := input.Open("f", bytes.NewReader(bytes.Repeat(mebibyte.Bytes(), 1000)), limit)
		if err != nil {
			t.Fatal(err)
		}
		if n, err := io.Copy(io.Discard, text); err == nil || !strings.Contains(err.Error(), want) || n > 65<<20 {
			t.Errorf("read %d bytes and got %v, want %q", n, err, want)
		}
	}
}
