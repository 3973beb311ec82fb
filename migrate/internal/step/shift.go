package step

import (
	"context"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

var shiftWorkloads = Kind{
	Left: stillToShift,
	Diff: func(ctx context.Context, w *World, step plan.Step) ([]plan.Change, error) {
		changes, err := w.editTemplates(ctx, slices.DeleteFunc(shifts(w.plan, step, ""), func(change rollout.Change) bool {
			return rollout.WhyNotShift(w.view.Workloads.Get(change.Ref), change) != ""
		}))
		w.taintsNodes = w.taintsNodes || len(changes) > 0
		return changes, err
	},
	Do:    doShift,
	Lapse: Harmless,
	Undo:  undoMoves,
}

// stillToShift leaves a workload to the drain once the pools of its groups take any pod, or a deploy has undone its finished shift.
func stillToShift(w *World, phase string, step plan.Step) (plan.Step, bool) {
	waiting := lo.Reject(w.round.Groups, func(group string, _ int) bool { return w.round.Reached(group, plan.Cutover) })
	late := map[workload.Ref]bool{}
	for _, planned := range w.plan.Workloads {
		// With no pod on a group it could be any group's.
		late[planned.Ref] = len(planned.Groups) > 0 && lo.None(waiting, planned.Groups)
	}
	finished := w.round.Finished(phase) && !w.round.Running(phase)
	step.Workloads = lo.Reject(step.Workloads, func(ref workload.Ref, _ int) bool {
		live := w.view.Workloads.Get(ref)
		return late[ref] || finished && rollout.Recorded(w.journal, ref) && live != nil && !workload.Shifted(live.Template)
	})
	return step, len(waiting) > 0 && len(step.Workloads) > 0
}

func shifts(p *plan.Plan, step plan.Step, phase string) []rollout.Change {
	protected := p.DoNotDisrupt()
	changes := adding(step, phase, workload.Tolerate, workload.Prefer)
	for i, change := range changes {
		if protected[change.Ref] {
			changes[i].Add = []workload.Edit{workload.Tolerate, workload.Prefer, workload.DoNotDisrupt}
		}
	}
	return changes
}

// doShift sends the workloads of a later wave one at a time for as long as no canary has proved the new nodes.
func doShift(ctx context.Context, r *run.Run, step plan.Step) error {
	changes, canaries := shifts(r.Plan, step, r.Phase), earlierWaves(r)
	for len(canaries) > 0 && len(changes) > 1 {
		view, err := r.Cluster.View(ctx)
		if err != nil {
			return err
		}
		at := smallestHealthy(view, changes)
		if at < 0 || slices.ContainsFunc(canaries, func(ref workload.Ref) bool { return provesNodes(view, view.Workloads.Get(ref)) }) {
			break
		}
		r.Say("no shifted workload runs on the new nodes, so %s goes first, as the canary", changes[at].Ref)
		if err := rollout.Shift(ctx, r, changes[at:at+1]); err != nil {
			return err
		}
		canaries = append(canaries, changes[at].Ref)
		changes = slices.Delete(changes, at, at+1)
	}
	return rollout.Shift(ctx, r, changes)
}

func earlierWaves(r *run.Run) (earlier []workload.Ref) {
	for _, phase := range r.Plan.Phases[:r.Plan.PhaseIndex(r.Phase)] {
		for _, step := range phase.Steps {
			if step.Kind == plan.ShiftWorkloads {
				earlier = append(earlier, step.Workloads...)
			}
		}
	}
	return earlier
}

// provesNodes goes by the cluster and not the journal: a canary may have been taken back because it did not start.
func provesNodes(view *cluster.View, w *workload.Workload) bool {
	return w != nil && workload.Shifted(w.Template) && w.Ready() >= w.Replicas && slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
		node := view.Node(pod.Spec.NodeName)
		return node != nil && cluster.PoolOf(node) != "" && workload.IsReady(pod)
	})
}

// smallestHealthy returns the position of the change that would make the best canary, or -1.
func smallestHealthy(view *cluster.View, changes []rollout.Change) int {
	at, fewest := -1, int32(math.MaxInt32)
	for i, change := range changes {
		if w := view.Workloads.Get(change.Ref); rollout.WhyNotShift(w, change) == "" && w.Replicas > 0 && w.Replicas < fewest {
			at, fewest = i, w.Replicas
		}
	}
	return at
}
