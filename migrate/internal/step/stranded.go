package step

import (
	"context"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// freeStranded is in no plan, since only the journal knows which pins are ours.
const freeStranded plan.StepKind = "free-stranded-workloads"

// freeStrandedWorkloads repairs what a deploy has left of the first release's shift. It belongs to coexist, which
// every plan has and every later phase catches up on. After cutover a pin needs no toleration. The shift's undo is its undo.
var freeStrandedWorkloads = Kind{
	Left: func(w *World, phase string, step plan.Step) (plan.Step, bool) {
		if phase != plan.Coexist || w.round.AllReached(plan.Cutover) {
			return step, false
		}
		changes, err := rollout.Stranded(w.journal, w.view)
		step.Summary = "Turn the required affinity of " + wording.Count(len(changes), "workload") + " into a preference, and put back the toleration"
		return step, len(changes) > 0 || err != nil
	},
	Diff: func(ctx context.Context, w *World, _ plan.Step) ([]plan.Change, error) {
		changes, err := rollout.Stranded(w.journal, w.view)
		if err != nil {
			return nil, err
		}
		differences, err := w.editTemplates(ctx, changes)
		for i := range differences {
			differences[i].Note = "it requires Karpenter's nodes and has lost the toleration for them, so its new pods stay Pending"
		}
		return differences, err
	},
	Do: func(ctx context.Context, r *run.Run, _ plan.Step) error {
		view, err := r.Cluster.View(ctx)
		if err != nil {
			return err
		}
		changes, err := rollout.Stranded(r.Journal, view)
		if err != nil {
			return err
		}
		return rollout.Free(ctx, r, changes)
	},
	Lapse: CatchesUp,
}
