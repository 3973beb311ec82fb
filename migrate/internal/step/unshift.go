package step

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// unshiftWorkloads is not undone: shifting pods again would restart them for nothing.
var unshiftWorkloads = Kind{
	Left: onlyRecordedOnceFinished,
	Diff: func(ctx context.Context, w *World, step plan.Step) ([]plan.Change, error) {
		changes, err := removing(w.journal, isShiftEdit, step, workload.Tolerate, workload.Prefer)
		if err != nil {
			return nil, err
		}
		return w.editTemplates(ctx, slices.DeleteFunc(changes, func(change rollout.Change) bool {
			_, keeps := rollout.WhyKeep(w.plan, nil, w.view.Workloads.Get(change.Ref), change)
			return keeps
		}))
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
		return rollout.Unpatch(ctx, r, changes, taintedByUs(ourPools(r.Journal)))
	},
	Foresee: func(ctx context.Context, r *run.Run, view *cluster.View) error {
		changes, err := rollout.Undoing(r.Journal, isShiftEdit)
		if err != nil {
			return err
		}
		return rollout.Foresee(ctx, r, view, changes)
	},
	Lapse: Harmless,
}

func isShiftEdit(ref workload.Ref, edit workload.Edit, _ string) bool {
	return ref.Kind != workload.DaemonSet && (edit == workload.Tolerate || edit == workload.Prefer || edit == workload.Pin)
}

// movesBeyond picks the edits of shifts, and those that a drain made to move a workload by rollout.
func movesBeyond(to Target) editTest {
	return func(ref workload.Ref, _ workload.Edit, phase string) bool {
		return ref.Kind != workload.DaemonSet && phase != plan.Protect && to.Undoes(phase)
	}
}

// undoMoves unpatches what it can before the drain, since one rollout then both moves a workload and unpatches it.
func undoMoves(r *run.Run, to Target) ([]Action, error) {
	actions, err := reverting(r, to, revertWorkloads, "Move back and unpatch", movesBeyond(to))
	if err != nil || len(ourPools(r.Journal)) == 0 {
		return actions, err
	}
	// The rollback's own drain may surge single replicas, and may have healed what was passed over.
	return append(actions, Action{stage: revertDrained, Do: func(ctx context.Context) error {
		view, err := r.Cluster.View(ctx)
		if err != nil {
			return err
		}
		changes, err := rollout.Undoing(r.Journal, movesBeyond(to))
		if err != nil {
			return err
		}
		return rollout.Unpatch(ctx, r, slices.DeleteFunc(changes, func(change rollout.Change) bool {
			_, stuck := r.Left.Pods[change.Ref]
			_, passedOver := r.Left.Patches[change.Ref]
			w := view.Workloads.Get(change.Ref)
			return stuck || passedOver && w != nil && slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return !workload.IsReady(pod) })
		}), leavingFor(r, to))
	}}), nil
}
