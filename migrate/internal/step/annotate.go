package step

import (
	"context"
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

var annotateTemplates = Kind{
	Diff: func(ctx context.Context, w *World, step plan.Step) ([]plan.Change, error) {
		return w.editTemplates(ctx, adding(step, plan.Protect, workload.DoNotDisrupt))
	},
	Do: func(ctx context.Context, r *run.Run, step plan.Step) error {
		view, err := r.Cluster.View(ctx)
		if err != nil {
			return err
		}
		changes := slices.DeleteFunc(adding(step, plan.Protect, workload.DoNotDisrupt), func(change rollout.Change) bool {
			w := view.Workloads.Get(change.Ref)
			restarts := w != nil && !change.InEffect(w.Template) && len(rollout.Needs(w, change)) > 0
			if restarts {
				r.Warn("%s has pods now, which do-not-disrupt would restart, so it is not annotated; plan again to add that in its move", w.Ref)
			}
			return restarts
		})
		return rollout.Roll(ctx, r, changes)
	},
	Standing: true,
	Undo: func(r *run.Run, to Target) ([]Action, error) {
		return reverting(r, revertProtection, "Take do-not-disrupt off", func(_ workload.Ref, _ workload.Edit, phase string) bool {
			return phase == plan.Protect && to.Undoes(phase)
		})
	},
}
