package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
)

const readme = "../../README.md"

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+?)\r?$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestTheReadmeShowsRealOutput(t *testing.T) {
	command := exec.CommandContext(t.Context(), filepath.Join(programDir(t), ownName), "plan", "--example", "shop")
	command.Dir, command.Env = t.TempDir(), awsEnv(newRefusingServer(t).URL)
	printed := string(lo.Must(command.Output()))
	if !strings.Contains(string(lo.Must(os.ReadFile(readme))), "```\n"+printed+"```") {
		t.Errorf("the README should show:\n%s", printed)
	}
}

func TestLinksBetweenPagesLeadSomewhere(t *testing.T) {
	for _, page := range append(lo.Must(filepath.Glob("../../docs/*.md")), readme) {
		for _, match := range link.FindAllStringSubmatch(string(lo.Must(os.ReadFile(page))), -1) {
			file, anchor := match[1], match[2]
			target, err := os.ReadFile(lo.Ternary(file == "", page, filepath.Join(filepath.Dir(page), file)))
			if err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(string(target)), anchor) {
				t.Errorf("%s links to %s#%s, which is no heading", page, file, anchor)
			}
		}
	}
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(page string) []string {
	return lo.Map(heading.FindAllStringSubmatch(page, -1), func(match []string, _ int) string {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
	})
}
