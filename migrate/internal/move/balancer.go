package move

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// A node leaves its load balancers once it is empty. But where a Service's traffic policy
// is Local, the node fails requests as soon as it has lost its last pod, so it leaves before that.

func (l *loop) readBalancers(ctx context.Context, view *cluster.View) error {
	// A batch that has its room loses its first pods on the turn that it joins.
	if len(l.nodes) == 0 && lo.FromPtr(l.replacing).coming == nil {
		return nil
	}
	return l.balancers.Refresh(ctx, view)
}

// deregister hands on the empty nodes that are no longer targets. With no load balancer, that takes no turn.
func (l *loop) deregister(ctx context.Context, view *cluster.View) (err error) {
	// In a tuning Karpenter removes empty nodes, and such a one holds the notes by which a resumed run waits for its pods.
	if l.balancers.Any() || l.replacing != nil {
		begun := lo.Map(l.in(evicting, deregistering), func(n *node, _ int) *corev1.Node { return n.Node })
		if err := l.run.Cluster.KeepFromKarpenter(ctx, begun); err != nil {
			return err
		}
	}
	for _, n := range l.in(deregistering) {
		if len(view.PodsToMove(n.Name)) > 0 {
			n.enter(evicting)
			continue
		}
		if n.obstacles, err = l.leaveBalancers(ctx, view, n); err != nil {
			return err
		}
		if len(n.obstacles) == 0 {
			n.obstacles = l.mayReturnTo(view, n)
		}
		if len(n.obstacles) == 0 {
			n.enter(removing)
		}
	}
	return nil
}

func (l *loop) leaveBalancers(ctx context.Context, view *cluster.View, n *node) ([]run.Obstacle, error) {
	obstacles, err := l.balancers.Leave(ctx, view, n.Node)
	n.deregistered = len(obstacles) == 0
	return obstacles, err
}

// isLastLocal reports whether evicting the pod would leave its node a target with nothing behind it.
// A Service's only pod does not count: no other target can come before it goes.
func (l *loop) isLastLocal(view *cluster.View, pod *corev1.Pod) bool {
	if l.evictor.Evicted(pod) || !slices.ContainsFunc(l.balancers.Fellows(view, pod), func(fellows []*corev1.Pod) bool {
		return lo.EveryBy(fellows, l.evictor.Evicted)
	}) {
		return false
	}
	return l.goesAfterExclusion(view, pod)
}

// goesAfterExclusion reports whether the pod, as the last of a Local Service on its node, waits for the node to leave its load balancers.
func (l *loop) goesAfterExclusion(view *cluster.View, pod *corev1.Pod) bool {
	w := view.Workloads.Of(pod)
	if _, rolls := l.rolloutFor(w, pod); rolls || l.rolling[w.Ref] != nil {
		return false
	}
	return w.UnitOf(pod).Wanted > 1 || !l.balancers.IsOnlyPod(view, pod)
}

// keepServing has a blocked node keep its last Local pods, so that it serves for as long as it has to stay.
func (l *loop) keepServing(view *cluster.View, n *node) {
	if len(n.blockers) == 0 || l.balancers.Excluded(n.Node) {
		return
	}
	for _, pod := range n.movable(view) {
		n.blocked[pod.UID] = l.isLastLocal(view, pod)
	}
}

// withLastLocal is keepServing for a drain that leaves pods behind. A node may leave its load balancers for a while, so that
// its last Local pods can go, unless that would cut off a Local pod which stays. Then it keeps one of each Service.
func (l *loop) withLastLocal(view *cluster.View, node *corev1.Node, held []heldPod, free []*corev1.Pod) []heldPod {
	serving, found := lo.Find(held, func(held heldPod) bool { return len(l.balancers.Fellows(view, held.pod)) > 0 })
	if !found || l.balancers.Excluded(node) {
		return held
	}
	stays := func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(held, func(held heldPod) bool { return held.pod.UID == pod.UID })
	}
	for _, pod := range free {
		last := slices.ContainsFunc(l.balancers.Fellows(view, pod), func(fellows []*corev1.Pod) bool { return !slices.ContainsFunc(fellows, stays) })
		if last && l.goesAfterExclusion(view, pod) {
			held = append(held, heldPod{pod, run.Obstacle{
				What: "pod " + cluster.PodName(pod) + " can only go once its node has left its load balancers, which would cut off pod " + cluster.PodName(serving.pod),
				Fix:  "free " + view.Workloads.Of(serving.pod).Ref.String(), Lasting: true,
			}})
		}
	}
	return held
}

// serveAgain puts nodes that may stay for days back in their load balancers: those
// that have been set aside or, once the drain has stopped, all that still have pods.
func (l *loop) serveAgain(ctx context.Context, view *cluster.View) error {
	return l.run.Cluster.Include(ctx, lo.FilterMap(l.nodes, func(n *node, _ int) (*corev1.Node, bool) {
		stays := n.state == queued && len(n.blockers) > 0 || l.stopped && !lo.EveryBy(view.PodsToMove(n.Name), l.evictor.Evicted)
		return view.Node(n.Name), stays && view.Node(n.Name) != nil
	}))
}

// stillServes holds the node's last Local pod until the node has left its load balancers.
func (l *loop) stillServes(ctx context.Context, view *cluster.View, n *node, pod *corev1.Pod) ([]run.Obstacle, error) {
	if !l.isLastLocal(view, pod) {
		return nil, nil
	}
	if !l.balancers.Excluded(n.Node) {
		if obstacles := l.neededAsTarget(view, n); len(obstacles) > 0 {
			return obstacles, nil
		}
	}
	return l.leaveBalancers(ctx, view, n)
}

// neededAsTarget says why the node cannot be excluded yet. That takes the traffic from all
// its Local pods at once, so each must be the last of its Service there, and one that its workload can spare.
func (l *loop) neededAsTarget(view *cluster.View, n *node) []run.Obstacle {
	for _, pod := range n.movable(view) {
		if l.evictor.Evicted(pod) || len(l.balancers.Fellows(view, pod)) == 0 {
			continue
		}
		switch w, last := view.Workloads.Of(pod), l.isLastLocal(view, pod); {
		case !last && !(capacity.Need{Pod: pod, Workload: w}).Follows():
			return []run.Obstacle{{What: "node " + n.Name + " stays in its load balancers until pod " + cluster.PodName(pod) + " has left"}}
		case last && l.spare(view, w, pod) < 1:
			return []run.Obstacle{{
				What:     "node " + n.Name + " stays in its load balancers until " + w.Ref.String() + " can spare another pod",
				Fix:      "see why its other pods are not ready, or their nodes no healthy targets",
				Patience: l.balancers.Delay() + l.run.Timeout,
			}}
		}
	}
	return nil
}

// spare is how many more of the workload's pods may go without traffic: as many as could be evicted.
func (l *loop) spare(view *cluster.View, w *workload.Workload, pod *corev1.Pod) int {
	allowed, u := int32(1), w.UnitOf(pod)
	if pdbs := cluster.PDBsOf(w, pod); len(pdbs) > 0 && !w.RestartedByOperator() {
		allowed = pdbs[0].Status.DisruptionsAllowed
	} else if w.MoveOf(pod) == workload.Evict {
		allowed -= max(0, u.Wanted-u.Ready())
	}
	return int(allowed) - lo.CountBy(u.Pods, func(other *corev1.Pod) bool {
		return other.UID != pod.UID && l.balancers.Sidelined(view, other)
	})
}
