package migrate

import (
	"context"
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// Diff returns what the named phase would change, or with no name the whole
// plan. The API server tries each change that it can, and stores nothing.
func (m *Migration) Diff(ctx context.Context, phase string) ([]plan.Change, error) {
	world, err := step.LiveWorld(ctx, m.run)
	if err != nil {
		return nil, err
	}
	// A later phase replaces what an earlier one left, so only the last of those begun can be compared.
	phases := slices.DeleteFunc(slices.Clone(m.run.Plan.Phases), func(p plan.Phase) bool { return m.finished(p) && m.overtaken(p.Name) })
	if next := m.next(); next < len(m.run.Plan.Phases) {
		i := slices.IndexFunc(phases, func(p plan.Phase) bool { return p.Name == m.run.Plan.Phases[next].Name })
		phases[i].Steps = m.stepsOf(phases[i])
	}
	return diffPhases(ctx, world, phases, func(name string) bool { return phase == "" || name == phase })
}

// DryRun returns what Apply would change.
func (m *Migration) DryRun(ctx context.Context, request Request) ([]plan.Change, error) {
	changes, err := m.Diff(ctx, "")
	pending := m.pending(request)
	return slices.DeleteFunc(changes, func(change plan.Change) bool {
		return !slices.ContainsFunc(pending, func(p plan.Phase) bool { return p.Name == change.Phase })
	}), err
}

// DiffSaved is Diff against saved files. It needs no credentials.
func DiffSaved(ctx context.Context, p *plan.Plan, saved *snapshot.Snapshot, phase string) ([]plan.Change, error) {
	world, err := step.SavedWorld(p, saved)
	if err != nil {
		return nil, err
	}
	return diffPhases(ctx, world, p.Phases, func(name string) bool { return phase == "" || name == phase })
}

// diffPhases tries the phases in turn, and returns the changes of those that are wanted.
func diffPhases(ctx context.Context, world *step.World, phases []plan.Phase, wanted func(name string) bool) ([]plan.Change, error) {
	var all []plan.Change
	for i, phase := range phases {
		if !slices.ContainsFunc(phases[i:], func(p plan.Phase) bool { return wanted(p.Name) }) {
			break
		}
		changes, err := diffSteps(ctx, world, phase.Name, phase.Steps)
		if err != nil {
			return nil, err
		}
		if wanted(phase.Name) {
			all = append(all, changes...)
		}
	}
	return all, nil
}

func diffSteps(ctx context.Context, world *step.World, phase string, steps []plan.Step) ([]plan.Change, error) {
	var all []plan.Change
	for _, s := range steps {
		kind, err := step.Of(s)
		if err != nil {
			return nil, err
		}
		changes, err := kind.Diff(ctx, world, s)
		if err != nil {
			return nil, err
		}
		for _, change := range changes {
			change.Phase = phase
			all = append(all, change)
		}
	}
	return all, nil
}
