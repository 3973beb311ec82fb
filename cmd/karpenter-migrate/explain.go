package main

import (
	"github.com/urfave/cli/v2"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/report"
)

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
		return report.Codes(c.App.Writer, pages)
	}
	code := c.Args().First()
	if page, known := finding.Lookup(code); known {
		return report.Explain(c.App.Writer, page)
	}
	if closest := finding.Closest(code); closest != "" {
		return usagef("there is no finding code %q; did you mean %q?", code, closest)
	}
	return usagef("there is no finding code %q; `%s` lists them", code, c.Command.HelpName)
}
