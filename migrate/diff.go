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
	world, err := m.survey(ctx)
	if err != nil {
		return nil, err
	}
	return diffPhases(ctx, world.TryingOn(m.run.Cluster), m.run.Plan, phase)
}

// DryRun returns what Apply would change.
func (m *Migration) DryRun(ctx context.Context, request Request) ([]plan.Change, error) {
	if err := knowsPhases(m.run.Plan, request.Phase, request.Through); err != nil {
		return nil, err
	}
	changes, err := m.Diff(ctx, "")
	pending := m.requested(request)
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
	return diffPhases(ctx, world, p, phase)
}

// diffPhases tries the phases in turn, and returns the changes of the named one, or with no name of all.
func diffPhases(ctx context.Context, world *step.World, p *plan.Plan, only string) ([]plan.Change, error) {
	var all []plan.Change
	for _, phase := range p.Phases {
		left := try(ctx, world, phase)
		switch {
		case left.err != nil:
			return nil, left.err
		case phase.Name == only:
			return left.changes, nil
		}
		all = append(all, left.changes...)
	}
	return all, nil
}
