package migrate

import (
	"context"
	"strings"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/preflight"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// Check is the answer of one preflight check.
type Check struct {
	Name string `json:"name"`
	// Result is pass, warn, unknown or fail. Only fail stops a phase.
	Result  string `json:"result"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Failed reports whether the check stops a phase.
func (c Check) Failed() bool { return c.Result == string(preflight.Fail) }

// Refusal is the error of a run that failed checks before it changed anything.
type Refusal struct {
	Checks []Check
}

func (r *Refusal) Error() string {
	var text strings.Builder
	text.WriteString("refused before any change:")
	for _, check := range r.Checks {
		text.WriteString("\n  - " + check.Message)
		if check.Fix != "" {
			text.WriteString("\n    To go on: " + strings.ReplaceAll(check.Fix, "\n", "\n      "))
		}
	}
	return text.String()
}

func refusal(checks []preflight.Check) error {
	var failed []Check
	for _, check := range exported(checks) {
		if check.Failed() {
			failed = append(failed, check)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return &Refusal{failed}
}

func exported(checks []preflight.Check) []Check {
	all := make([]Check, len(checks))
	for i, check := range checks {
		all[i] = Check{Name: check.Name, Result: string(check.Result), Message: check.Message, Fix: check.Fix}
	}
	return all
}

// IgnorableChecks returns the names that Options.Ignore takes.
func IgnorableChecks() []string { return preflight.Ignorable() }

// Preflight makes the checks for the next phase, and returns that phase's name. It asks each gate that is no hook.
func (m *Migration) Preflight(ctx context.Context) (phase string, checks []Check, err error) {
	world, err := m.survey(ctx)
	if err != nil {
		return "", nil, err
	}
	if phase, checks, err = m.checkNext(ctx, world); err != nil {
		return "", nil, err
	}
	return phase, append(checks, exported(m.tryGates(ctx, phase))...), nil
}

func (m *Migration) checkNext(ctx context.Context, world *step.World) (phase string, checks []Check, err error) {
	next := lo.FirstOr(m.open(), lo.LastOrEmpty(m.run.Plan.Phases))
	answers, err := m.preflight(ctx, world, next)
	return next.Name, exported(append([]preflight.Check{m.identity}, answers...)), err
}

// checkBeforeConsolidation judges the workloads once more, since the steps before it can take hours.
func (m *Migration) checkBeforeConsolidation(ctx context.Context, phase plan.Phase) error {
	checks, err := preflight.Run(ctx, m.run, phase, preflight.Options{Ignore: m.options.Ignore, Only: preflight.Workloads})
	faults := lo.FilterMap(checks, func(check preflight.Check, _ int) (run.Obstacle, bool) {
		return run.Obstacle{What: check.Message, Fix: strings.TrimSuffix(check.Fix, ".")}, check.Result == preflight.Fail
	})
	if len(faults) > 0 {
		return &run.Blocked{Summary: "consolidation stays off, since the workloads have changed during this phase", Obstacles: faults}
	}
	return err
}

func (m *Migration) preflight(ctx context.Context, world *step.World, phase plan.Phase) ([]preflight.Check, error) {
	tasks, err := world.Tasks(phase)
	if err != nil {
		return nil, err
	}
	m.guardFor(phase.Name)
	options := preflight.Options{Ignore: m.options.Ignore, Pod: m.options.Pod, Tasks: tasks, Lapsed: m.lapsedBefore(phase.Name)}
	if m.run.Round.Finished(phase.Name) && !m.done(phase) {
		options.Again = m.describeLapse(phase)
	}
	return preflight.Run(ctx, m.run, phase, options)
}
