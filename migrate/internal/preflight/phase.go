package preflight

import (
	"context"
	"errors"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

func (c *checker) blockers(context.Context) ([]Check, error) {
	var faults []Check
	later := 0
	for _, f := range c.Plan.Findings {
		if f.Phase == plan.Drain && strings.HasPrefix(f.Code, "fit-") {
			// The first release let cutover go ahead, which leaves such a workload with no autoscaler.
			f.Phase = plan.Cutover
		}
		switch {
		case !f.Blocks():
		case c.from(f.Phase) == Fail:
			faults = append(faults, found(Fail, f.Fix, "%s: %s (%s)", f.Subject, f.Message, f.Code))
		default:
			later++
		}
	}
	if later > 0 {
		faults = append(faults, found(Warn, "`karpenter-migrate show` lists them", "%s will stop a later phase", wording.Count(later, "blocker")))
	}
	return orPassed(faults, "the plan has no blocker"), nil
}

// earlierPhases finds changes of finished phases that have been taken back.
func (c *checker) earlierPhases(context.Context) ([]Check, error) {
	var faults []Check
	for _, guard := range c.Guards {
		err := guard(c.view)
		if blocked, ok := errors.AsType[*run.Blocked](err); ok {
			faults = append(faults, asChecks(Fail, blocked.Obstacles)...)
		} else if err != nil {
			return nil, err
		}
	}
	if c.options.Again != "" {
		faults = append(faults, found(Warn, "`karpenter-migrate diff` shows what applying it changes", "%s", c.options.Again))
	}
	return orPassed(append(faults, asChecks(Fail, c.options.Lapsed)...), "what they changed still holds"), nil
}

// consent looks for what the cluster now holds that a step may not touch.
func (c *checker) consent(ctx context.Context) ([]Check, error) {
	var faults []Check
	for _, task := range c.options.Tasks {
		if task.Kind.Holdups == nil {
			continue
		}
		obstacles, err := task.Kind.Holdups(ctx, c.Run, c.view, task.Step)
		if err != nil {
			return nil, err
		}
		faults = append(faults, asChecks(Fail, obstacles)...)
	}
	return orPassed(faults, "nothing in %s needs consent that it lacks", c.phase.Name), nil
}

func asChecks(result Result, obstacles []run.Obstacle) []Check {
	answers := make([]Check, len(obstacles))
	for i, obstacle := range obstacles {
		answers[i] = Check{Result: result, Message: obstacle.What, Fix: obstacle.Fix}
	}
	return answers
}
