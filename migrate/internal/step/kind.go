// Package step holds the kinds of step. A kind's diff, its change, its done-check
// and its undo are in one file, together with the kind that reverses it, if any.
package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
)

// Kind is what the engine knows of a kind of step. Only Diff and Do are always set.
type Kind struct {
	// Left narrows the step of the named phase to the subjects that the round has not left behind, and
	// reports whether there are any. The other functions get the step as it returns it.
	Left func(w *World, phase string, step plan.Step) (plan.Step, bool)
	// Diff returns what Do would change in the world, and makes those changes in it.
	Diff func(context.Context, *World, plan.Step) ([]plan.Change, error)
	// Do makes the change. It may be repeated from any point.
	Do func(context.Context, *run.Run, plan.Step) error
	// Foresee notes in the run's Left what Do is known to pass over. It writes nothing.
	Foresee func(context.Context, *run.Run, *cluster.View) error
	// Done returns what still keeps the phase from being done, once all its steps have been made.
	Done func(context.Context, *run.Run, *cluster.View, plan.Step) ([]run.Obstacle, error)
	// Guard fails when someone has taken the change back while the migration still depends on it.
	Guard func(*run.Run, *cluster.View, plan.Step) error
	// Holdups returns what the step will refuse to do without consent.
	Holdups func(context.Context, *run.Run, *cluster.View, plan.Step) ([]run.Obstacle, error)
	// Consolidates reports whether, in the named phase, the step lets Karpenter move pods. The workloads are judged again first.
	Consolidates func(phase string) bool
	// Lapse says what follows when the step of a finished phase has work again.
	Lapse Lapse
	// Lasting marks a kind that still concerns a round once a later one has begun.
	Lasting bool
	// Undo returns the actions that take back what the journal records beyond the target.
	Undo func(*run.Run, Target) ([]Action, error)
}

// Lapse is what new work in a finished phase means for the phases after it.
type Lapse int

// The lapses, the gravest first.
const (
	// Refuses stops later phases until the phase is applied again, since that may undo what someone meant.
	Refuses Lapse = iota
	// CatchesUp has the phase applied again on the way to a later one.
	CatchesUp
	// Harmless lets later phases go ahead: the drain moves and protects whatever is left.
	Harmless
)

var kinds = []struct {
	name plan.StepKind
	Kind
}{
	{plan.ProbePools, probePools},
	{plan.ApplyObjects, applyObjects},
	{plan.AnnotateTemplates, annotateTemplates},
	{plan.TolerateDaemonSets, tolerateDaemonSets},
	{plan.ShiftWorkloads, shiftWorkloads},
	{plan.StopAutoscaler, stopAutoscaler},
	{plan.CordonGroups, cordonGroups},
	{plan.DrainGroups, drainGroups},
	{plan.UnshiftWorkloads, unshiftWorkloads},
	{plan.RemoveTaintedNodes, removeTaintedNodes},
	{plan.UntolerateDaemonSets, untolerateDaemonSets},
	{plan.DeleteGroups, deleteGroups},
	{plan.DeleteAutoscaler, deleteAutoscaler},
	{planfile.TunePools, tunePools},
	{planfile.ReplaceNodes, replaceNodes},
	{removeDropped, removeDroppedPools},
	{freeStranded, freeStrandedWorkloads},
}

// Of returns the kind of a step.
func Of(step plan.Step) (Kind, error) {
	for _, kind := range kinds {
		if kind.name == step.Kind {
			return kind.Kind, nil
		}
	}
	return Kind{}, fmt.Errorf("the plan has a step of kind %q, which this release does not know; upgrade karpenter-migrate", step.Kind)
}

// Task is a step that is left to a round, with its kind.
type Task struct {
	plan.Step
	Kind Kind
}

// Tasks returns what is left of the phase to the world's round.
func (w *World) Tasks(phase plan.Phase) ([]Task, error) {
	var tasks []Task
	for _, step := range append(oneDrain(phase.Steps), plan.Step{Kind: removeDropped}, plan.Step{Kind: freeStranded}) {
		kind, err := Of(step)
		if err != nil {
			return nil, err
		}
		left := kind.Lasting || !w.round.Earlier()
		if left && kind.Left != nil {
			step, left = kind.Left(w, phase.Name, step)
		}
		if left {
			tasks = append(tasks, Task{step, kind})
		}
	}
	return tasks, nil
}

// oneDrain joins the steps that a plan of the first release has for each group, so that one loop drains them all.
func oneDrain(steps []plan.Step) []plan.Step {
	var joined []plan.Step
	for _, step := range steps {
		if last := len(joined) - 1; last >= 0 && step.Kind == plan.DrainGroups && joined[last].Kind == plan.DrainGroups {
			joined[last].Groups = slices.Concat(joined[last].Groups, step.Groups)
			joined[last].Summary += ". " + step.Summary
			continue
		}
		joined = append(joined, step)
	}
	return joined
}
