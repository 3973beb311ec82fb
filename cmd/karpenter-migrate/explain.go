package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

const pageWidth = 80

func explainCommand() *cli.Command {
	return &cli.Command{
		Name:        "explain",
		Usage:       "say what a finding's code means and how to fix it",
		ArgsUsage:   "[CODE]",
		Description: describe("With no code, lists them all.", "explain", "explain read-failed"),
		Action:      explain,
	}
}

func explain(c *cli.Context) error {
	pages, err := finding.Pages()
	switch {
	case err != nil:
		return err
	case c.NArg() > 1:
		return usagef("explain takes one code")
	case c.NArg() == 0:
		table := tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)
		for _, page := range pages {
			fmt.Fprintf(table, "%s\t%s\t%s\n", page.Code, page.Severity, page.Title)
		}
		return table.Flush()
	}
	code := c.Args().First()
	if page, known := finding.Lookup(code); known {
		return writePage(c.App.Writer, page)
	}
	if closest := finding.Closest(code); closest != "" {
		return usagef("there is no finding code %q; did you mean %q?", code, closest)
	}
	return usagef("there is no finding code %q; `%s` lists them", code, c.Command.HelpName)
}

func writePage(out io.Writer, page finding.Page) error {
	paragraphs := []string{fmt.Sprintf("%s (%s): %s", page.Code, page.Severity, page.Title), page.Why, "Fix: " + page.Fix}
	if page.Severity == finding.Blocker {
		stops := "every phase"
		if page.Phase != "" {
			stops = page.Phase + " and the phases after it"
		}
		paragraphs = append(paragraphs, "It stops "+stops+". To accept the risk instead, add this to the config and plan again:",
			"  waive:\n  - code: "+page.Code+"\n    reason: WHY IT IS SAFE HERE")
	}
	for i := range paragraphs {
		paragraphs[i] = wrap(strings.TrimRight(paragraphs[i], "\n"))
	}
	_, err := fmt.Fprintln(out, strings.Join(paragraphs, "\n\n"))
	return err
}

// wrap breaks long lines at spaces only, so that flags and keys stay whole.
func wrap(text string) string {
	out := []byte(text)
	start, space := 0, -1
	for i, char := range out {
		switch char {
		case '\n':
			start, space = i+1, -1
		case ' ':
			space = i
		}
		if i-start >= pageWidth && space >= 0 {
			out[space], start, space = '\n', space+1, -1
		}
	}
	return string(out)
}
