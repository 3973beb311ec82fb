package drain

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/evict"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// unmovedWeight makes an eviction count as progress even though its workload then lacks a pod.
const unmovedWeight = 3

func (d *drainer) drainBatch(ctx context.Context, nodes Nodes, batch, next []*corev1.Node) error {
	d.roller = rollout.NewRoller(d.run, d.room)
	return d.run.Await(ctx, nodes.Name, func(view *cluster.View) ([]run.Obstacle, error) {
		if _, err := nodes.List(view); err != nil {
			return nil, err
		}
		before, err := noteHealth(ctx, d.run.Cluster, view, batch)
		if err != nil {
			return nil, err
		}
		// Rollouts go first, so that one that has just finished is not started again from an older view.
		all, err := d.advanceRollouts(ctx, view)
		if err != nil {
			return nil, err
		}
		for _, node := range batch {
			for _, pod := range view.Tenants(node.Name) {
				obstacles, err := d.move(ctx, view, pod, before)
				if err != nil {
					return nil, err
				}
				if !d.evictor.Evicted(pod) {
					obstacles[0].Weight += unmovedWeight
				} else {
					// From here on, a new placeholder could take the room of a replacement.
					next = nil
				}
				all = append(all, obstacles...)
			}
		}
		if err := d.reserveAhead(ctx, view, next); err != nil {
			return nil, err
		}
		return append(all, before.shortfalls(view, d.evictor)...), d.room.Tend(ctx, view)
	})
}

// move takes one pod a step towards leaving its node. It returns at least one obstacle: the pod is still there.
func (d *drainer) move(ctx context.Context, view *cluster.View, pod *corev1.Pod, before health) ([]run.Obstacle, error) {
	w := view.Workloads.Of(pod)
	if d.evictor.Evicted(pod) {
		return []run.Obstacle{evict.ShuttingDown(view, pod)}, nil
	}
	if obstacle, held := holdup(d.run, w, pod); held {
		return []run.Obstacle{obstacle}, nil
	}
	if d.waitsFor(w) {
		return []run.Obstacle{{
			What:     "pod " + cluster.PodName(pod) + " of " + w.Ref.String() + " is still running",
			Fix:      "run the same command when it has finished, or " + run.ConsentFix(config.InterruptJob, w.Ref.String()),
			Patience: d.run.Plan.Settings.Pace.JobTimeout.Duration,
		}}, nil
	}
	_, rolling := d.rolling[w.Ref]
	if change, rolls := d.rolloutFor(w, pod); rolls && !rolling {
		d.rolling[w.Ref], rolling = change, true
	}
	if rolling {
		return []run.Obstacle{{What: "pod " + cluster.PodName(pod) + " leaves with the rollout of " + w.Ref.String()}}, nil
	}
	return d.evictor.Try(ctx, view, capacity.Need{Pod: pod, Workload: w}, before.whole(w))
}

func (d *drainer) waitsFor(w *workload.Workload) bool {
	return w.DrainMove() == workload.Wait && !d.run.Allows(config.InterruptJob, w.Ref)
}

// rolloutFor returns the template change that moves the pod, if one should.
func (d *drainer) rolloutFor(w *workload.Workload, pod *corev1.Pod) (rollout.Change, bool) {
	// Undone with cutover: as long as the pods stay on Karpenter's nodes, so do these edits.
	change := rollout.Change{Ref: w.Ref, Phase: plan.Cutover}
	if d.run.Backward {
		change.Phase = plan.Retire
	}
	surges := w.DrainMove() == workload.Surge
	canRoll := w.RollsSafely() || w.DrainMove() == workload.Restart && w.Object != nil
	protect := rollout.Change{Add: []workload.Edit{workload.DoNotDisrupt}}
	rolled := rollout.Change{Add: []workload.Edit{workload.Roll}}
	switch {
	case w.Ready() == 0 && !rollout.Rolling(w):
		// Nothing of it is up, so there is nothing to keep up, and a rollout would never finish.
		return change, false
	case d.protected[w.Ref] && !d.run.Backward && canRoll && !protect.Reached(pod) && !paused(w):
		change.Add = protect.Add
	case !surges:
		return change, false
	case rolled.Reached(pod):
		change.Remove = rolled.Add
	default:
		change.Add = rolled.Add
	}
	return change, true
}

func (d *drainer) advanceRollouts(ctx context.Context, view *cluster.View) ([]run.Obstacle, error) {
	var all []run.Obstacle
	for _, ref := range slices.SortedFunc(maps.Keys(d.rolling), workload.Ref.Compare) {
		obstacles, err := d.roller.Advance(ctx, view, d.rolling[ref])
		if err != nil {
			return nil, err
		}
		if len(obstacles) == 0 {
			delete(d.rolling, ref)
		}
		all = append(all, obstacles...)
	}
	return all, nil
}

func (d *drainer) reserveAhead(ctx context.Context, view *cluster.View, next []*corev1.Node) error {
	_, err := d.room.Reserve(ctx, view, d.needsOn(view, next)...)
	return err
}

// needsOn returns the pods of the nodes that will need room elsewhere, and are not on their way yet.
func (d *drainer) needsOn(view *cluster.View, nodes []*corev1.Node) []capacity.Need {
	var needs []capacity.Need
	for _, node := range nodes {
		for _, pod := range view.Tenants(node.Name) {
			w := view.Workloads.Of(pod)
			if _, rolling := d.rolling[w.Ref]; !rolling && !d.evictor.Evicted(pod) && !d.waitsFor(w) && w.DrainMove() != workload.Remove {
				needs = append(needs, capacity.Need{Pod: pod, Workload: w})
			}
		}
	}
	return needs
}

// paused reports whether a change of template would leave the pods as they are.
func paused(w *workload.Workload) bool {
	if deployment, ok := w.Object.(*appsv1.Deployment); ok {
		return deployment.Spec.Paused
	}
	_, _, rolls := w.Rollout()
	return !rolls
}
