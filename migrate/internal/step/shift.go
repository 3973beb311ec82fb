package step

import (
	"context"
	"slices"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

var shiftWorkloads = Kind{
	Left: beforeTheirCutover,
	Diff: func(ctx context.Context, w *World, step plan.Step) ([]plan.Change, error) {
		changes, err := w.editTemplates(ctx, slices.DeleteFunc(shifts(w.plan, step, ""), func(change rollout.Change) bool {
			return whyNotShift(w.view.Workloads.Get(change.Ref), change) != ""
		}))
		w.taintsNodes = w.taintsNodes || len(changes) > 0
		return changes, err
	},
	Do:    doShift,
	Lapse: Harmless,
	Undo:  undoMoves,
}

// unshiftWorkloads is not undone: pinning pods again would restart them for nothing.
var unshiftWorkloads = Kind{
	Left: onlyRecordedOnceFinished,
	Diff: func(ctx context.Context, w *World, step plan.Step) ([]plan.Change, error) {
		changes, err := removing(w.journal, isShiftEdit, step, workload.Tolerate, workload.Pin)
		if err != nil {
			return nil, err
		}
		return w.editTemplates(ctx, changes)
	},
	Do: func(ctx context.Context, r *run.Run, _ plan.Step) error {
		view, err := r.Cluster.View(ctx)
		if err != nil {
			return err
		}
		// Or a workload that tolerates every taint would roll onto the nodes that are about to go.
		if err := r.Cluster.Cordon(ctx, view.NodesWhere(taintedByUs(ourPools(r.Journal)))); err != nil {
			return err
		}
		changes, err := rollout.Undoing(r.Journal, isShiftEdit)
		if err != nil {
			return err
		}
		return rollout.Roll(ctx, r, changes)
	},
}

// beforeTheirCutover leaves a workload to the drain once the pools of its groups take any pod.
func beforeTheirCutover(w *World, _ string, step plan.Step) (plan.Step, bool) {
	waiting := lo.Reject(w.round.Groups, func(group string, _ int) bool { return w.round.Reached(group, plan.Cutover) })
	late := map[workload.Ref]bool{}
	for _, planned := range w.plan.Workloads {
		// With no pod on a group it could be any group's.
		late[planned.Ref] = len(planned.Groups) > 0 && lo.None(waiting, planned.Groups)
	}
	step.Workloads = lo.Reject(step.Workloads, func(ref workload.Ref, _ int) bool { return late[ref] })
	return step, len(waiting) > 0 && len(step.Workloads) > 0
}

func isShiftEdit(ref workload.Ref, edit workload.Edit, _ string) bool {
	return ref.Kind != workload.DaemonSet && (edit == workload.Tolerate || edit == workload.Pin)
}

func shifts(p *plan.Plan, step plan.Step, phase string) []rollout.Change {
	protected := p.DoNotDisrupt()
	changes := adding(step, phase, workload.Tolerate, workload.Pin)
	for i, change := range changes {
		if protected[change.Ref] {
			changes[i].Add = []workload.Edit{workload.Tolerate, workload.Pin, workload.DoNotDisrupt}
		}
	}
	return changes
}

// whyNotShift says why a workload that has changed since planning is left to the drain.
func whyNotShift(w *workload.Workload, change rollout.Change) string {
	switch {
	case w == nil || w.Object == nil:
		return "no longer exists"
	case change.InEffect(w.Template):
		return ""
	case !w.RollsSafely():
		return "can no longer be rolled out safely, and will move in the drain"
	case len(w.Pods) > 0 && w.Ready() == 0:
		return "has no ready pod, and will move in the drain"
	}
	return ""
}

func doShift(ctx context.Context, r *run.Run, step plan.Step) error {
	view, err := r.Cluster.View(ctx)
	if err != nil {
		return err
	}
	changes := slices.DeleteFunc(shifts(r.Plan, step, r.Phase), func(change rollout.Change) bool {
		why := whyNotShift(view.Workloads.Get(change.Ref), change)
		if why != "" {
			r.Warn("%s %s", change.Ref, why)
		}
		return why != ""
	})
	if err := rollout.Roll(ctx, r, changes); err != nil {
		return err
	}
	return rollout.Soak(ctx, r, changes)
}

// undoMoves takes out the edits of shifts, and those that a drain made to move a workload by rollout.
func undoMoves(r *run.Run, to Target) ([]Action, error) {
	moved := func(ref workload.Ref, _ workload.Edit, phase string) bool {
		return ref.Kind != workload.DaemonSet && phase != plan.Protect && to.Undoes(phase)
	}
	actions, err := reverting(r, revertWorkloads, "Move back and unpatch", moved)
	if err != nil || len(ourPools(r.Journal)) == 0 {
		return actions, err
	}
	// The rollback's own drain may surge single replicas, and its marks must go too.
	return append(actions, Action{stage: emptyPools, Do: func(ctx context.Context) error {
		changes, err := rollout.Undoing(r.Journal, moved)
		if err != nil {
			return err
		}
		return rollout.Roll(ctx, r, changes)
	}}), nil
}
