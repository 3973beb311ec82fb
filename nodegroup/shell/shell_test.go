package shell_test

import (
	"slices"
	"testing"

	parser "mvdan.cc/sh/v3/shell"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/shell"
)

func TestSpelling(t *testing.T) {
	for _, test := range []struct{ got, want string }{
		{shell.Quote("raid0"), `'raid0'`},
		{shell.Quote("it's\n"), "'it'\\''s\n'"},
		{shell.Command("ls", "", "my plan", "a\x00", "a\n"), `ls '' 'my plan' 'a\x00' $'a\n'`},
	} {
		if test.got != test.want {
			t.Errorf("got %s, want %s", test.got, test.want)
		}
	}
}

func TestTextReadsBackAsOneWord(t *testing.T) {
	for _, text := range []string{"a b", "it's", `"$HOME"`, "$(date)", "a;b", "*", "~", "#", "\\", "é\t\n"} {
		for _, word := range []string{shell.Quote(text), shell.Command(text)} {
			if got, err := parser.Fields(word, func(string) string { return "" }); err != nil || !slices.Equal(got, []string{text}) {
				t.Errorf("%s reads back as %q, %v", word, got, err)
			}
		}
	}
}
