package step

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/objects"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/progress"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// removeDropped is in no plan, since only the journal knows what earlier plans of the round have made.
const removeDropped plan.StepKind = "remove-dropped-pools"

// removeDroppedPools removes the pools and classes that the round has made and its plan no longer has.
// It has no undo: a rollback deletes what is still recorded. After finalize the pools are the user's.
var removeDroppedPools = Kind{
	Left: func(w *World, phase string, step plan.Step) (plan.Step, bool) {
		// Their pods need somewhere to go: the groups before cutover, and the other pools after it.
		if phase != lo.Ternary(w.round.Began(plan.Cutover), plan.Drain, plan.Coexist) || w.round.Began(plan.Finalize) {
			return step, false
		}
		planned := sets.New(lo.Map(w.plan.ObjectsAfter(plan.Finalize), func(object plan.Object, _ int) string { return object.String() })...)
		// Backward, so that pools come before the classes that they use.
		for _, record := range slices.Backward(w.journal.Records(journal.ObjectRecord)) {
			if object := recordedObject(record); object.PDB == nil && !planned.Has(record.Subject) {
				step.Objects = append(step.Objects, object)
			}
		}
		step.Summary = "Remove " + wording.Count(len(step.Objects), "object") + " that an earlier plan made and this one no longer has"
		return step, len(step.Objects) > 0
	},
	Diff: func(ctx context.Context, w *World, step plan.Step) ([]plan.Change, error) {
		returning, err := shiftedToDropped(w.round, w.journal, w.view, step)
		if err != nil {
			return nil, err
		}
		changes, err := w.editTemplates(ctx, returning)
		return append(changes, noted("delete", "once its nodes are drained", subjectsOf(droppedRecords(step))...)...), err
	},
	Do: doRemoveDropped,
}

func droppedRecords(step plan.Step) []journal.Record {
	return lo.Map(step.Objects, func(object plan.Object, _ int) journal.Record {
		return journal.Record{Kind: journal.ObjectRecord, Subject: object.String()}
	})
}

// shiftedToDropped returns the changes that send back to the groups the shifted workloads which run on the dropped
// pools, or may need them. A wave that still has one shifts it again. After cutover the other pools take them.
func shiftedToDropped(round *progress.Round, j *journal.Journal, view *cluster.View, step plan.Step) ([]rollout.Change, error) {
	pools := poolsAmong(droppedRecords(step))
	there := func(pod *corev1.Pod) bool {
		node := view.Node(pod.Spec.NodeName)
		return node == nil || slices.Contains(pools, cluster.PoolOf(node))
	}
	return rollout.Undoing(j, func(ref workload.Ref, edit workload.Edit, phase string) bool {
		w := view.Workloads.Get(ref)
		return isShiftEdit(ref, edit, phase) && !round.Began(plan.Cutover) && (w == nil || len(w.Pods) == 0 || slices.ContainsFunc(w.Pods, there))
	})
}

func doRemoveDropped(ctx context.Context, r *run.Run, step plan.Step) error {
	records := droppedRecords(step)
	pools := poolsAmong(records)
	leaving := func(node *corev1.Node) bool { return slices.Contains(pools, cluster.PoolOf(node)) }
	view, err := r.Cluster.View(ctx)
	if err != nil {
		return err
	}
	returning, err := shiftedToDropped(r.Round, r.Journal, view, step)
	if err == nil {
		err = r.Cluster.Cordon(ctx, view.NodesWhere(leaving))
	}
	if err != nil {
		return err
	}
	// Cluster Autoscaler still runs before cutover, and grows the groups for the placeholders.
	r.Backward = true
	err = rollout.Roll(ctx, r, returning)
	r.Backward = false
	for _, name := range pools {
		if err == nil {
			err = objects.AmendPool(ctx, r.Cluster, name, closePool)
		}
	}
	if err == nil {
		err = removeNodes(ctx, r, "the nodes of those pools", leaving)
	}
	if err == nil {
		view, err = r.Cluster.View(ctx)
	}
	if err == nil {
		err = r.Cluster.Release(ctx, view.Nodes)
	}
	if err == nil {
		err = r.Journal.Remove(ctx, lo.Map(pools, func(name string, _ int) journal.Record {
			return journal.Record{Kind: proofRecord, Subject: poolSubject(name)}
		})...)
	}
	if err != nil {
		return err
	}
	return deleteObjects(ctx, r, records)
}
