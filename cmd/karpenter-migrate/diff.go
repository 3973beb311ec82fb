package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/report"
)

func diffCommand() *cli.Command {
	return &cli.Command{
		Name: "diff", ArgsUsage: planUsage, Usage: "show what a plan would change, in Kubernetes and in AWS",
		Description: describe("Writes nothing, and exits with 1 if there are differences. On a live cluster the API\n"+
			"server tries each change. With --from or --example it needs no credentials.",
			"diff plan.yaml --phase coexist", "diff plan.yaml --from snapshot.json --format markdown"),
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "phase", Usage: "show only the phase `NAME`", DefaultText: "the whole plan"},
			&cli.StringFlag{Name: "format", Usage: "write `FORMAT`: text or markdown", Value: "text"},
		}, sourceFlags(), liveFlags(regionOfPlan)),
		Action: runDiff,
	}
}

func runDiff(c *cli.Context) error {
	p, err := readPlan(c)
	if err != nil {
		return err
	}
	phase, err := phaseChoice(c, "phase", p)
	if err != nil {
		return err
	}
	format, err := choice(c, "format", "text", "markdown")
	if err != nil {
		return err
	}
	changes, err := changesOf(c, p, phase)
	if err != nil {
		return err
	}
	write := report.Diff
	if format == "markdown" {
		write = report.DiffMarkdown
	}
	if err := write(c.App.Writer, changes); err != nil || len(changes) == 0 {
		return err
	}
	return lookAtThis("")
}

func changesOf(c *cli.Context, p *plan.Plan, phase string) (changes []plan.Change, err error) {
	if !isOffline(c) {
		err = withMigration(c, p, migrate.Options{}, func(m *migrate.Migration) error {
			changes, err = m.Diff(c.Context, phase)
			return err
		})
		// Here 1 means differences, so the wrong cluster must not look like that.
		if exitCode(err) == exitLookAtThis {
			err = badInput(err)
		}
		return changes, err
	}
	saved, err := readSnapshot(c)
	if err != nil {
		return nil, err
	}
	return migrate.DiffSaved(c.Context, p, saved, phase)
}
