package step

import (
	"cmp"
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/move"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/progress"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/spread"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// stage orders a rollback. It is not the migration backwards: the groups must
// have room, and an autoscaler, before any pod leaves Karpenter's nodes.
type stage int

const (
	// With consolidation on, Karpenter would move every pod onto the returning nodes at once.
	freezePools stage = iota
	liftStandby
	restoreGroups
	uncordonGroups
	// Once Cluster Autoscaler is back, it alone sets the size of its groups.
	presizeGroups
	restoreAutoscaler
	cordonPools
	// A shifted pod can only be served by Karpenter, so its pool stays open until it is unpatched.
	revertWorkloads
	emptyPools
	revertDrained
	// From here on, what is undone depends on what the drain has left.
	deletePools
	// A DaemonSet that loses its toleration leaves nodes that still run workloads.
	revertDaemonSets
	revertProtection
	releaseGroups
	// What the phases that stay had set comes back last, since it may let Karpenter disrupt again.
	restorePhases
	parkLeftovers
	thawPools
)

// Action is one part of a rollback. It may be repeated from any point.
type Action struct {
	// Changes says what it does, for the operator to confirm.
	Changes []plan.Change
	Summary string
	Do      func(context.Context) error

	stage stage
}

// Late reports whether the action spares what the run has left, and so has to be made anew once the pods have moved.
func (a Action) Late() bool { return a.stage >= deletePools }

// Target is where a rollback stops.
type Target = progress.Target

// forgetting returns the action that drops the undone records of kinds that have nothing to take back.
func forgetting(r *run.Run, to Target, kinds ...string) Action {
	return Action{stage: restorePhases, Do: func(ctx context.Context) error {
		return r.Journal.Remove(ctx, lo.FlatMap(kinds, func(kind string, _ int) []journal.Record { return to.Records(r.Journal, kind) })...)
	}}
}

// Undo returns the actions of a rollback, in order.
func Undo(r *run.Run, to Target) ([]Action, error) {
	all := []Action{forgetting(r, to, proofRecord, move.CanaryRecord, spread.RecordKind)}
	for _, kind := range kinds {
		if kind.Undo == nil {
			continue
		}
		actions, err := kind.Undo(r, to)
		if err != nil {
			return nil, err
		}
		all = append(all, actions...)
	}
	all = append(all, removingClass(r, to)...)
	slices.SortStableFunc(all, func(a, b Action) int { return cmp.Compare(a.stage, b.stage) })
	return all, nil
}
