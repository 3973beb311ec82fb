package step

import (
	"context"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// editNames says what each edit puts in a template.
var editNames = map[workload.Edit]string{
	workload.Tolerate:     "the toleration",
	workload.Prefer:       "the preference for Karpenter's nodes",
	workload.Pin:          "the affinity to Karpenter's nodes",
	workload.DoNotDisrupt: "do-not-disrupt",
	workload.Roll:         "the annotation that moved it",
}

// editTest picks recorded template edits.
type editTest = func(ref workload.Ref, edit workload.Edit, phase string) bool

// adding returns the changes that add the edits to each of the step's workloads.
func adding(step plan.Step, phase string, edits ...workload.Edit) []rollout.Change {
	return lo.Map(step.Workloads, func(ref workload.Ref, _ int) rollout.Change {
		return rollout.Change{Ref: ref, Add: edits, Phase: phase}
	})
}

// removing returns the changes that take out the recorded edits that pass the test.
// A diff also needs those of the step's workloads that an earlier phase has yet to edit.
func removing(j *journal.Journal, test editTest, step plan.Step, edits ...workload.Edit) ([]rollout.Change, error) {
	changes, err := rollout.Undoing(j, test)
	for _, ref := range step.Workloads {
		changes = append(changes, rollout.Change{Ref: ref, Remove: edits})
	}
	return lo.UniqBy(changes, func(change rollout.Change) workload.Ref { return change.Ref }), err
}

// reverting returns the action that takes out the recorded edits that pass the test, if there are any.
func reverting(r *run.Run, to Target, at stage, summary string, test editTest) ([]Action, error) {
	changes, err := rollout.Undoing(r.Journal, test)
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	// A forecast does not promise those that are known to keep their edits.
	rolling := lo.Reject(changes, func(change rollout.Change, _ int) bool { return lo.HasKey(r.Left.Patches, change.Ref) })
	return []Action{{
		stage: at, Summary: lo.Ternary(len(rolling) > 0, summary+" "+wording.Count(len(rolling), "workload"), ""),
		Changes: lo.Map(rolling, func(change rollout.Change, _ int) plan.Change {
			names := lo.Map(change.Remove, func(edit workload.Edit, _ int) string { return editNames[edit] })
			note := "removes " + strings.Join(names, " and ")
			if change.Ref.Kind != workload.CronJob {
				note += "; its pods restart"
			}
			return plan.Change{Verb: "update", Subject: change.Ref.String(), Note: note}
		}),
		Do: func(ctx context.Context) error { return rollout.Unpatch(ctx, r, changes, leavingFor(r, to)) },
	}}, nil
}

// Edited returns the workloads of which the journal holds an edit that a rollback to the target takes out.
func Edited(j *journal.Journal, to Target) sets.Set[workload.Ref] {
	changes, _ := rollout.Undoing(j, func(_ workload.Ref, _ workload.Edit, phase string) bool { return to.Undoes(phase) }) // Undo reports damage.
	return sets.New(lo.Map(changes, func(change rollout.Change, _ int) workload.Ref { return change.Ref })...)
}

// onlyRecordedOnceFinished is the Left of a step that takes edits out. It goes by the journal; the
// step's own list only lets a diff look ahead, and what has the edit after the phase is not ours.
func onlyRecordedOnceFinished(w *World, phase string, step plan.Step) (plan.Step, bool) {
	if w.round.Finished(phase) {
		step.Workloads = nil
	}
	return step, true
}
