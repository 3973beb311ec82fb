package migrate

import (
	"context"
	"fmt"
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// Diff returns what the named phase would change, or with no name the whole
// plan. The API server tries each change that it can, and stores nothing.
func (m *Migration) Diff(ctx context.Context, phase string) ([]plan.Change, error) {
	if err := knowsPhases(m.run.Plan, phase); err != nil {
		return nil, err
	}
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
	return diffPhases(ctx, world, phases, phase)
}

// DryRun returns what Apply would change.
func (m *Migration) DryRun(ctx context.Context, request Request) ([]plan.Change, error) {
	if err := knowsPhases(m.run.Plan, request.Phase, request.Through); err != nil {
		return nil, err
	}
	changes, err := m.Diff(ctx, "")
	pending := m.pending(request)
	return slices.DeleteFunc(changes, func(change plan.Change) bool {
		return !slices.ContainsFunc(pending, func(p plan.Phase) bool { return p.Name == change.Phase })
	}), err
}

// DiffSaved is Diff against saved files. It needs no credentials. The files hold no
// journal, so how far a migration has come is told from the NodePools in them.
func DiffSaved(ctx context.Context, p *plan.Plan, saved *snapshot.Snapshot, phase string) ([]plan.Change, error) {
	if err := knowsPhases(p, phase); err != nil {
		return nil, err
	}
	if cluster := saved.AWS.Cluster; cluster != nil && cluster.Name != nil && *cluster.Name != p.Cluster.Name {
		return nil, usageError(fmt.Sprintf("wrong cluster: the plan is for %s, and the input is of %s", p.Cluster.Name, *cluster.Name))
	}
	world, err := step.SavedWorld(p, saved)
	if err != nil {
		return nil, err
	}
	phases := slices.Clone(p.Phases)
	if reached := slices.IndexFunc(phases, world.HasPoolsOf); reached >= 0 {
		world.Begin(phases[reached].Name)
		for i := range phases[:reached] {
			phases[i].Steps = stillStanding(phases[i])
		}
	}
	return diffPhases(ctx, world, phases, phase)
}

// stillStanding returns what a plan that takes over would make again of a finished phase, whose NodePools a later one has replaced.
func stillStanding(phase plan.Phase) []plan.Step {
	var steps []plan.Step
	for _, s := range phase.Steps {
		if kind, err := step.Of(s); err == nil && kind.Standing {
			s.Objects = slices.DeleteFunc(slices.Clone(s.Objects), func(object plan.Object) bool { return object.NodePool != nil })
			steps = append(steps, s)
		}
	}
	return steps
}

// diffPhases tries the phases in turn, and returns the changes of the named one, or with no name of all.
func diffPhases(ctx context.Context, world *step.World, phases []plan.Phase, only string) ([]plan.Change, error) {
	if only != "" {
		phases = phases[:1+slices.IndexFunc(phases, func(p plan.Phase) bool { return p.Name == only })]
	}
	var all []plan.Change
	for _, phase := range phases {
		changes, err := diffSteps(ctx, world, phase.Name, phase.Steps)
		if err != nil {
			return nil, err
		}
		if only == "" || phase.Name == only {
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
