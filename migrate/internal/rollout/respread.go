package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/evict"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/spread"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// respread evicts the pods that the batch's rollouts have left in the wrong place.
func respread(ctx context.Context, r *run.Run, room *capacity.Reserver, batch []Change) error {
	return (&mover{run: r, room: room, batch: batch}).putRight(ctx)
}

// mover evicts misplaced pods, one of each workload at a time.
type mover struct {
	run   *run.Run
	room  *capacity.Reserver
	batch []Change
	// avoided is set in a shift, and returns the old nodes.
	avoided func(*cluster.View) []*corev1.Node

	evictor *evict.Evictor
}

// search finds a misplaced pod of a workload.
type search func(*cluster.View, *workload.Workload) (misplaced, bool)

// attempt is how far the evictions of one workload have come.
type attempt struct {
	last      misplaced
	evictions int32
	// since is when it began, or last evicted a pod.
	since   time.Time
	givenUp bool
}

// putRight restores hard spreads, moves a shift's stragglers, and sends pods to the zones that their workloads have lost.
// Only a hard spread can stop a phase, and nothing stops a rollback.
func (m *mover) putRight(ctx context.Context) error {
	m.evictor = evict.New(m.run, m.room)
	err := m.pass(ctx, "", func(view *cluster.View, w *workload.Workload) (misplaced, bool) {
		if pod, found := uneven(view, w); found || m.avoided == nil {
			pod.hard = !m.run.Backward
			return pod, found
		}
		return straggler(view, w)
	})
	if err != nil || m.run.Backward {
		return err
	}
	return m.restoreZones(ctx, func(w *workload.Workload) int { return spread.Zones(m.run.Journal, w.Ref) })
}

// RestoreZones sends a pod back for each of the drained workloads that would no longer outlast the loss of a zone, and
// for each zone that a StatefulSet has lost. A drain holds room in the pod's own zone, but the scheduler may prefer another.
func RestoreZones(ctx context.Context, r *run.Run, drained []workload.Ref) error {
	m := &mover{run: r, room: capacity.NewReserver(r), batch: lo.Map(drained, func(ref workload.Ref, _ int) Change { return Change{Ref: ref} })}
	m.evictor = evict.New(r, m.room)
	err := m.restoreZones(ctx, func(w *workload.Workload) int {
		before := spread.Zones(r.Journal, w.Ref)
		return lo.Ternary(w.Stateful(), before, min(before, 2))
	})
	if err != nil {
		return err
	}
	return m.room.Close(ctx)
}

func (m *mover) restoreZones(ctx context.Context, wanted func(*workload.Workload) int) error {
	view, err := m.run.Cluster.View(ctx)
	if err != nil {
		return err
	}
	for _, zone := range sets.List(sets.New(lo.Map(view.Nodes, func(node *corev1.Node, _ int) string { return zoneOf(node) })...).Delete("")) {
		if err := m.pass(ctx, zone, func(view *cluster.View, w *workload.Workload) (misplaced, bool) {
			return missingFrom(view, w, zone, wanted(w))
		}); err != nil {
			return err
		}
	}
	return nil
}

// pass evicts what it finds until there is no more. With a zone, it steers the replacements there.
func (m *mover) pass(ctx context.Context, zone string, find search) error {
	attempts := map[workload.Ref]*attempt{}
	err := m.run.Await(ctx, "pods to be where they belong", func(view *cluster.View) ([]run.Obstacle, error) {
		var all []run.Obstacle
		for _, change := range m.batch {
			w := view.Workloads.Get(change.Ref)
			if w == nil || !restarts(w) || !change.InEffect(w.Template) {
				continue
			}
			if attempts[w.Ref] == nil {
				attempts[w.Ref] = &attempt{since: time.Now()}
			}
			obstacles, err := m.advance(ctx, view, w, attempts[w.Ref], zone, find)
			if err != nil {
				return nil, err
			}
			all = append(all, obstacles...)
		}
		return all, m.room.Tend(ctx, view)
	})
	if err != nil {
		return err
	}
	view, err := m.run.Cluster.View(ctx)
	if err != nil {
		return err
	}
	return m.run.Cluster.Discourage(ctx, m.oldNodes(view))
}

func (m *mover) oldNodes(view *cluster.View) []*corev1.Node {
	if m.avoided == nil {
		return nil
	}
	return m.avoided(view)
}

func (m *mover) advance(ctx context.Context, view *cluster.View, w *workload.Workload, a *attempt, zone string, find search) ([]run.Obstacle, error) {
	// Half of the timeout, so that it is given up before the wait is.
	overdue, ready := time.Since(a.since) > m.run.Timeout/2, m.evictor.Ready(w.Pods)
	switch {
	case a.givenUp:
		return nil, nil
	case a.evictions > 0 && ready < w.Replicas && overdue && !a.last.hard:
		return nil, m.giveUp(ctx, a, "the new pod is not ready")
	case a.evictions > 0 && ready < w.Replicas:
		return []run.Obstacle{run.Unhealthy(w, ready, w.Replicas)}, nil
	}
	pod, found := find(view, w)
	if !found {
		return nil, nil
	}
	a.last = pod
	switch {
	case w.DrainMove() != workload.Evict:
		// It has been scaled down, or changed, since the plan gave it a rollout.
		return nil, m.giveUp(ctx, a, "it is its only replica, or has to run to its end")
	case notReady(w) > 0:
		return nil, m.giveUp(ctx, a, "not all of its pods are ready")
	case pod.hard && a.evictions >= w.Replicas:
		return nil, &run.Blocked{Summary: "a hard spread does not hold", Obstacles: []run.Obstacle{{
			What: fmt.Sprintf("%s is still uneven after %d evictions", w.Ref, a.evictions), Fix: "check its topologySpreadConstraints",
		}}}
	case pod.hard:
	case a.evictions >= w.Replicas:
		return nil, m.giveUp(ctx, a, "the scheduler chose otherwise after "+wording.Count(int(a.evictions), "eviction"))
	case len(w.PDBs) > 1 || slices.ContainsFunc(w.PDBs, func(pdb *policyv1.PodDisruptionBudget) bool { return workload.AllowedDisruptions(pdb, w.Replicas) == 0 }):
		return nil, m.giveUp(ctx, a, "its PDB allows no eviction")
	}
	obstacles, err := m.steer(ctx, view, pod, zone)
	if err == nil && len(obstacles) == 0 {
		obstacles, err = m.evictor.Try(ctx, view, pod.Need)
	}
	if err == nil {
		_, err = m.evictor.Collect(ctx)
	}
	switch {
	case err != nil:
	case m.evictor.Evicted(pod.Pod):
		a.evictions, a.since = a.evictions+1, time.Now()
		m.run.Say("evicted pod %s to %s", cluster.PodName(pod.Pod), pod.aim)
	case overdue && !pod.hard && len(obstacles) > 0:
		return nil, m.giveUp(ctx, a, obstacles[0].What)
	}
	return obstacles, err
}

// steer makes room for the pod in the zone, and then discourages the scheduler from any other. It waits until a view shows that.
func (m *mover) steer(ctx context.Context, view *cluster.View, pod misplaced, zone string) ([]run.Obstacle, error) {
	if zone == "" {
		return nil, nil
	}
	if obstacles, err := m.room.Reserve(ctx, view, pod.Need); err != nil || len(obstacles) > 0 {
		return obstacles, err
	}
	elsewhere := view.NodesWhere(func(node *corev1.Node) bool {
		return zoneOf(node) != zone && !cluster.IsLeaving(node) && cluster.Suits(&pod.Pod.Spec, node)
	})
	if lo.EveryBy(elsewhere, cluster.IsDiscouraged) {
		return nil, nil
	}
	waiting := []run.Obstacle{{What: "pod " + cluster.PodName(pod.Pod) + " is about to move to " + zone}}
	return waiting, m.run.Cluster.Discourage(ctx, append(elsewhere, view.NodesWhere(cluster.IsDiscouraged)...))
}

func (m *mover) giveUp(ctx context.Context, a *attempt, why string) error {
	a.givenUp = true
	m.run.Warn("could not %s: %s", a.last.aim, why)
	return m.room.Cancel(ctx, a.last.Need)
}
