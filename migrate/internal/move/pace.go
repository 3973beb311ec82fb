package move

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// batchesAtOnce bounds the extra nodes: while one batch of nodes is emptied, room for one more comes up.
const batchesAtOnce = 2

// Karpenter launches nothing until no pod has come for a second. So placeholders that trickle in hold each other up,
// and then two batches come up at once. Nodes are admitted in whole batches instead, with a gap between them.
// In a shorter gap, new nodes come up just as the batch before is evicted, and its replacements take their room.
const batchFormsWithin, batchesApart = 5 * time.Second, 4 * time.Second

// places returns how many nodes may be admitted now.
func (l *loop) places() int {
	batch := l.run.Plan.Settings.Pace.BatchNodes
	free := batchesAtOnce*batch - len(l.in(reserving, evicting, removing))
	switch {
	case free <= 0:
		l.wasFull = time.Now()
		return 0
	case time.Since(l.admitted) < batchesApart:
		return 0
	// Only a node that is being emptied can complete the batch soon.
	case free < len(l.in(queued)) && len(l.in(evicting, removing)) > 0 && time.Since(l.wasFull) < batchFormsWithin:
		return free - free%batch
	}
	return free
}

// admit chooses the queued nodes to make room for.
func (l *loop) admit(_ context.Context, view *cluster.View) error {
	places := l.places()
	if places == 0 || l.halted() {
		return nil
	}
	var free, blocked []*node
	for _, n := range l.in(queued) {
		if l.inspect(view, n); len(n.blockers) == 0 {
			free = append(free, n)
		} else {
			l.name(n)
			blocked = append(blocked, n)
		}
	}
	for ; places > 0 && len(free) > 0; places-- {
		next := l.best(view, free)
		l.take(next)
		free = lo.Without(free, next)
	}
	// With nothing else to do, a blocked node's other pods can go, which may be what it waits for.
	// Their room is extra for as long as the node stays, so it counts against the bound.
	halfEmpty := lo.CountBy(blocked, (*node).begun)
	for _, n := range blocked {
		// A tuning may yet keep the node, and would then have moved them for nothing.
		if l.replacing != nil && !n.begun() && len(l.otherThanWork(view, n)) > 0 {
			continue
		}
		pods := slices.DeleteFunc(n.movable(view), l.evictor.Evicted)
		if places > 0 && len(pods) > 0 && (n.begun() || places > halfEmpty || l.leaving != nil || l.replacing != nil || freesBegun(view, pods, blocked)) {
			l.take(n)
			places--
		}
	}
	return nil
}

// freesBegun reports whether one of the pods is a replica whose primary holds a half empty node.
func freesBegun(view *cluster.View, pods []*corev1.Pod, blocked []*node) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		w := view.Workloads.Of(pod)
		leader, found := lo.Find(w.Pods, w.Leads)
		return found && slices.ContainsFunc(blocked, func(n *node) bool { return n.Name == leader.Spec.NodeName && n.begun() })
	})
}

// take puts the node behind those that were admitted before it.
func (l *loop) take(n *node) {
	l.nodes = append(lo.Without(l.nodes, n), n)
	n.enter(reserving)
	l.admitted, l.wasFull = time.Now(), time.Now()
}

// best returns a node that was begun before, or else one of the first group. Since a workload spares
// few pods at a time, it takes the one that has least in common with the nodes under way.
func (l *loop) best(view *cluster.View, nodes []*node) *node {
	if begun := lo.Filter(nodes, func(n *node, _ int) bool { return n.begun() }); len(begun) > 0 {
		nodes = begun
	}
	first := slices.MinFunc(nodes, func(a, b *node) int { return cmp.Compare(a.group, b.group) }).group
	busy := map[workload.Ref]int{}
	for _, n := range l.in(reserving, evicting) {
		for _, pod := range view.PodsToMove(n.Name) {
			busy[view.UnitOf(pod).Ref]++
		}
	}
	var best *node
	least := math.MaxInt
	for _, n := range nodes {
		if n.group != first {
			continue
		}
		if shared := lo.SumBy(view.PodsToMove(n.Name), func(pod *corev1.Pod) int { return busy[view.UnitOf(pod).Ref] }); shared < least {
			best, least = n, shared
		}
	}
	return best
}

func (l *loop) reserve(ctx context.Context, view *cluster.View) error {
	l.room.ServeInOrder(view, lo.FlatMap(l.in(reserving), func(n *node, _ int) []capacity.Need { return l.needsOn(view, n) }))
	for _, n := range l.in(reserving) {
		var obstacles []run.Obstacle
		followers, needs := lo.FilterReject(l.needsOn(view, n), func(need capacity.Need, _ int) bool { return need.Follows() })
		for _, need := range append(needs, followers...) {
			waits, err := l.room.Reserve(ctx, view, need)
			if err != nil {
				n.blocked[need.Pod.UID], err = true, l.passOver(ctx, err, need)
			}
			if err != nil {
				return err
			}
			// The node does not wait for followers, which may have no room until it has begun.
			if !need.Follows() {
				obstacles = append(obstacles, waits...)
			}
		}
		n.obstacles, n.hasRoom = obstacles, len(obstacles) == 0
	}
	return nil
}

// call gives the nodes that have room their turn, a batch at most, and none ahead of an earlier group.
func (l *loop) call(view *cluster.View) {
	places := l.run.Plan.Settings.Pace.BatchNodes - len(l.in(evicting)) - len(l.called())
	for _, n := range l.in(reserving) {
		if places > 0 && n.hasRoom && !n.called && (n.begun() || !l.waitsBefore(n.group)) && l.passesCanaries(view, n) {
			n.called = true
			places--
		}
	}
}

// start lets the nodes begin whose turn it is, once they have passed their gates.
func (l *loop) start(ctx context.Context, view *cluster.View) error {
	if may, err := l.mayCall(ctx, view); err != nil {
		return err
	} else if may {
		l.call(view)
	}
	cleared, err := l.cleared(ctx, view)
	if err != nil {
		return err
	}
	started := map[int]bool{}
	for _, n := range cleared {
		if err := l.noteHealth(ctx, view, n); err != nil {
			return err
		}
		n.enter(evicting)
		started[n.group] = true
	}
	for _, group := range slices.Sorted(maps.Keys(started)) {
		if l.saidToGo[group] == len(l.groups[group].Nodes) {
			continue
		}
		l.saidToGo[group] = len(l.groups[group].Nodes)
		now := lo.CountBy(l.in(evicting), func(n *node) bool { return n.group == group })
		l.run.Say("%s: %s to go, draining %d now", l.groups[group].Name, wording.Count(len(l.groups[group].Nodes), "node"), now)
	}
	return nil
}

// waitsBefore reports whether a node of an earlier group is about to begin. One that is blocked, or has long had no room, is not.
func (l *loop) waitsBefore(group int) bool {
	return slices.ContainsFunc(l.in(reserving), func(n *node) bool {
		return n.group < group && !n.called && len(n.blockers) == 0 && (n.hasRoom || time.Since(n.since) < l.run.Patience())
	})
}
