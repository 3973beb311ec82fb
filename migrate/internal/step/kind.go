// Package step holds the kinds of step. A kind's diff, its change, its done-check
// and its undo are in one file, together with the kind that reverses it, if any.
package step

import (
	"context"
	"fmt"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// Kind is what the engine knows of a kind of step. Only Diff and Do are always set.
type Kind struct {
	// Diff returns what Do would change in the world, and makes those changes in it.
	Diff func(context.Context, *World, plan.Step) ([]plan.Change, error)
	// Do makes the change. It may be repeated from any point.
	Do func(context.Context, *run.Run, plan.Step) error
	// Done returns what still keeps the phase from being done, once all its steps have been made.
	Done func(context.Context, *run.Run, *cluster.View, plan.Step) ([]run.Obstacle, error)
	// Guard fails when someone has taken the change back while the migration still depends on it.
	Guard func(*run.Run, *cluster.View, plan.Step) error
	// Holdups returns what the step will refuse to do without consent.
	Holdups func(context.Context, *run.Run, *cluster.View, plan.Step) ([]run.Obstacle, error)
	// Missed reports whether a step of a finished phase is new to the journal, as in a plan made again.
	Missed func(*run.Run, plan.Step) bool
	// Standing marks a kind that describes a state, which is restored for finished
	// phases when another plan takes over or a rollback stops half-way.
	Standing bool
	// Undo returns the actions that take back what the journal records beyond the target.
	Undo func(*run.Run, Target) ([]Action, error)
}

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
