package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/progress"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// remainder is what is left of one phase. diff, status and apply all go by it, and so agree.
type remainder struct {
	tasks   []step.Task
	changes []plan.Change
	// changing holds the tasks that have changes.
	changing []step.Task
	// err is why a change cannot be made. The checks may say it better, so it waits until they have run.
	err error
}

// try returns what the phase would still change in the world, and makes those changes in it.
func try(ctx context.Context, world *step.World, phase plan.Phase) remainder {
	var left remainder
	left.tasks, left.err = world.Tasks(phase)
	for _, task := range left.tasks {
		changes, err := task.Kind.Diff(ctx, world, task.Step)
		for _, change := range changes {
			change.Phase = phase.Name
			left.changes = append(left.changes, change)
		}
		if left.err = cmp.Or(left.err, err); err != nil || len(changes) > 0 {
			left.changing = append(left.changing, task)
		}
	}
	return left
}

// survey compares the finished phases with the cluster as it is now. The others are still to do in any case.
func (m *Migration) survey(ctx context.Context) (*step.World, error) {
	m.run.Round = progress.Of(m.run.Journal, m.run.Plan)
	world, err := step.LiveWorld(ctx, m.run)
	if err != nil {
		return nil, err
	}
	m.left = map[string]remainder{}
	for _, phase := range m.run.Plan.Phases {
		if m.run.Round.Finished(phase.Name) {
			m.left[phase.Name] = try(ctx, world, phase)
		}
	}
	return world, nil
}

// done reports whether the phase has been finished for the round's groups, and had nothing left at the last survey.
func (m *Migration) done(phase plan.Phase) bool {
	left := m.left[phase.Name]
	return m.run.Round.Finished(phase.Name) && !m.run.Round.Running(phase.Name) && len(left.changes) == 0 && left.err == nil
}

// lapse says what a finished phase that is not done means for later ones.
func (m *Migration) lapse(phase plan.Phase) step.Lapse {
	gravest, left := step.Harmless, m.left[phase.Name]
	// If it stopped, its changes may all be made and yet not seen through.
	for _, task := range lo.Ternary(m.run.Round.Running(phase.Name), left.tasks, left.changing) {
		gravest = min(gravest, task.Kind.Lapse)
	}
	return gravest
}

// open returns the phases that are not done.
func (m *Migration) open() []plan.Phase {
	return slices.DeleteFunc(slices.Clone(m.run.Plan.Phases), m.done)
}

// openBefore returns the phases before the named one that are not done.
func (m *Migration) openBefore(name string) []plan.Phase {
	return slices.DeleteFunc(slices.Clone(m.run.Plan.Phases[:m.run.Plan.PhaseIndex(name)]), m.done)
}

// lapsedBefore returns the finished phases that have to be applied again before the named one.
func (m *Migration) lapsedBefore(name string) []run.Obstacle {
	return lo.FilterMap(m.openBefore(name), func(phase plan.Phase, _ int) (run.Obstacle, bool) {
		return run.Obstacle{
			What: m.describeLapse(phase),
			Fix:  fmt.Sprintf("apply it again, with `karpenter-migrate apply PLAN --phase %s`", phase.Name),
		}, m.lapse(phase) != step.Harmless
	})
}

func (m *Migration) describeLapse(phase plan.Phase) string {
	left, what := m.left[phase.Name], "it was begun again, and stopped"
	switch {
	case left.err != nil:
		what = left.err.Error()
	case len(left.changes) > 1:
		what = fmt.Sprintf("%s, and %d more", headline(left.changes[0], 0), len(left.changes)-1)
	case len(left.changes) == 1:
		what = headline(left.changes[0], 0)
	}
	return fmt.Sprintf("%s was finished, and has work again: %s", phase.Name, what)
}

func headline(change plan.Change, _ int) string {
	return change.Verb + " " + change.Subject + lo.Ternary(change.Note == "", "", " ("+change.Note+")")
}

// guardFor has every wait of the named phase watch over the changes that it builds on.
func (m *Migration) guardFor(name string) {
	m.run.Guards = nil
	for i, phase := range m.run.Plan.Phases {
		if phase.Name != name && (m.done(phase) || i < m.run.Plan.PhaseIndex(name)) {
			for _, task := range m.left[phase.Name].tasks {
				m.guard(task)
			}
		}
	}
}

func (m *Migration) guard(task step.Task) {
	if task.Kind.Guard != nil {
		m.run.Guards = append(m.run.Guards, func(view *cluster.View) error { return task.Kind.Guard(m.run, view, task.Step) })
	}
}
