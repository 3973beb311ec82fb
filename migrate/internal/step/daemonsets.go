package step

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

var tolerateDaemonSets = Kind{
	Diff: func(ctx context.Context, w *World, step plan.Step) ([]plan.Change, error) {
		if finalizing(w.journal) {
			return nil, nil
		}
		return w.editTemplates(ctx, adding(step, plan.Coexist, workload.Tolerate))
	},
	Do: func(ctx context.Context, r *run.Run, step plan.Step) error {
		if finalizing(r.Journal) {
			return nil
		}
		return rollout.Roll(ctx, r, adding(step, plan.Coexist, workload.Tolerate))
	},
	Done: daemonSetsRolled,
	Guard: func(r *run.Run, view *cluster.View, step plan.Step) error {
		if finalizing(r.Journal) {
			return nil
		}
		for _, ref := range step.Workloads {
			if w := view.Workloads.Get(ref); w != nil && w.Object != nil && !workload.Tolerates(&w.Template.Spec, workload.MigrationTaint()) {
				return run.Reverted(w, "no longer tolerates the taint "+workload.MigrationTaintKey+":NoSchedule, so new nodes would lack it")
			}
		}
		return nil
	},
	Standing: true,
	Undo: func(r *run.Run, to Target) ([]Action, error) {
		return reverting(r, revertDaemonSets, "Take the toleration off", func(ref workload.Ref, edit workload.Edit, phase string) bool {
			return isDaemonSetEdit(ref, edit, phase) && to.Undoes(phase)
		})
	},
}

// untolerateDaemonSets is undone by tolerateDaemonSets, which is standing.
var untolerateDaemonSets = Kind{
	Diff: func(ctx context.Context, w *World, step plan.Step) ([]plan.Change, error) {
		changes, err := removing(w.journal, isDaemonSetEdit, step, workload.Tolerate)
		if err != nil {
			return nil, err
		}
		return w.editTemplates(ctx, changes)
	},
	Do: func(ctx context.Context, r *run.Run, _ plan.Step) error {
		changes, err := rollout.Undoing(r.Journal, isDaemonSetEdit)
		if err != nil {
			return err
		}
		return rollout.Roll(ctx, r, changes)
	},
	Done: daemonSetsRolled,
}

func isDaemonSetEdit(ref workload.Ref, _ workload.Edit, _ string) bool {
	return ref.Kind == workload.DaemonSet
}

// finalizing reports whether the tainted nodes, and so the need for tolerations, are on their way out.
func finalizing(j *journal.Journal) bool {
	_, started := j.Phases[plan.Finalize]
	return started
}

func daemonSetsRolled(_ context.Context, _ *run.Run, view *cluster.View, step plan.Step) ([]run.Obstacle, error) {
	var obstacles []run.Obstacle
	for _, ref := range step.Workloads {
		w := view.Workloads.Get(ref)
		if w == nil || !rollout.Rolling(w) {
			continue
		}
		if set, ok := w.Object.(*appsv1.DaemonSet); ok {
			obstacle := run.Obstacle{
				What: fmt.Sprintf("%s is rolling out: %d of %d pods are updated",
					ref, set.Status.UpdatedNumberScheduled, set.Status.DesiredNumberScheduled),
				Fix:    "mend its pods that are not ready, or their nodes",
				Weight: len(view.Nodes) - int(set.Status.UpdatedNumberScheduled),
			}
			if set.Status.ObservedGeneration < set.Generation {
				obstacle.Weight = len(view.Nodes) + 1
			}
			run.Blame(&obstacle, w)
			obstacles = append(obstacles, obstacle)
		}
	}
	return obstacles, nil
}
