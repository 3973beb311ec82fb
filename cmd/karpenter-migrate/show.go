package main

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/report"
)

func showCommand() *cli.Command {
	return &cli.Command{
		Name:      "show",
		Usage:     "print a plan for review",
		ArgsUsage: planUsage,
		Description: describe("Markdown fits in one pull-request comment, and HTML is one self-contained file. Likely secrets are masked.",
			"show plan.yaml", "show plan.yaml --format html > plan.html"),
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "format", Value: "text", Usage: "print as `FORMAT`: text, json, markdown, html"},
		},
		Action: func(c *cli.Context) error {
			format, err := choice(c, "format", "text", "json", "markdown", "html")
			if err != nil {
				return err
			}
			p, err := readPlan(c)
			if err != nil {
				return err
			}
			return map[string]func(io.Writer, *plan.Plan) error{
				"text": report.Text, "json": report.JSON, "markdown": report.Markdown, "html": report.HTML,
			}[format](c.App.Writer, p)
		},
	}
}
