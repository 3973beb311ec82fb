package move

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// health is how many ready pods each workload had before it was touched.
type health map[workload.Ref]int32

func notedOn(node *corev1.Node) health {
	noted := health{}
	if json.Unmarshal([]byte(node.Annotations[cluster.EvictingMark]), &noted) != nil || noted == nil {
		// Absent or damaged, it is written anew.
		return health{}
	}
	return noted
}

func (h health) merge(other health) {
	for ref, ready := range other {
		h[ref] = max(h[ref], ready)
	}
}

// noteHealth writes on the node how healthy its pods' workloads are, before any
// is evicted. A resumed drain then still waits for the replacements, and
// does not take a workload that it has weakened for one that was always so.
func (l *loop) noteHealth(ctx context.Context, view *cluster.View, n *node) error {
	known := len(n.before)
	for _, pod := range view.Tenants(n.Name) {
		w := view.Workloads.Of(pod)
		if _, found := n.before[w.Ref]; !found && w.DrainMove() != workload.Wait && w.DrainMove() != workload.Remove {
			// Another node may have taken a pod of it already.
			n.before[w.Ref] = max(w.Ready(), l.before[w.Ref])
			l.nameIfUnwell(w)
		}
	}
	if len(n.before) == known {
		return nil
	}
	l.before.merge(n.before)
	text, err := json.Marshal(n.before)
	if err != nil {
		return err
	}
	return l.run.Cluster.ChangeNode(ctx, n.Name, func(live *corev1.Node) {
		metav1.SetMetaDataAnnotation(&live.ObjectMeta, cluster.EvictingMark, string(text))
	})
}

// nameIfUnwell tells the operator, once, of a workload that is unwell before the drain has touched it. A rollback proves nothing anyway.
func (l *loop) nameIfUnwell(w *workload.Workload) {
	if _, touched := l.before[w.Ref]; touched || l.unwell[w.Ref] || l.run.Backward {
		return
	}
	if obstacle, unwell := run.Unwell(w); unwell {
		l.unwell[w.Ref] = true
		l.run.Warn("%s. It was so before the drain, so it proves nothing, and only has to get no worse", obstacle.What)
	}
}

// whole is how many ready pods the workload has when none is missing.
func (h health) whole(w *workload.Workload) int32 {
	if w.Scalable() && w.Object != nil {
		return w.Replicas
	}
	// Another kind of controller does not tell us what it wants.
	return max(h[w.Ref], w.Replicas)
}

// wanted is how many ready pods the workload needs before the node can go.
func (l *loop) wanted(n *node, w *workload.Workload) int32 {
	return min(n.before[w.Ref], l.before.whole(w))
}

// noteReplaced marks the workloads that have left the node and are whole again. A canary's have to stay so.
func (l *loop) noteReplaced(view *cluster.View, n *node) {
	for ref := range n.moved {
		w := view.Workloads.Get(ref)
		left := w != nil && !slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == n.Name && !l.evictor.Evicted(pod) })
		n.replaced[ref] = left && n.canary == nil && (n.replaced[ref] || l.evictor.Ready(w) >= l.wanted(n, w))
		l.proved = l.proved || n.replaced[ref] && w.Ready() >= w.Replicas
	}
}

// shortfalls returns the node's workloads that are less healthy than they were.
// One that only blocks the node, having lost no pod there, is left out.
func (l *loop) shortfalls(view *cluster.View, n *node) []run.Obstacle {
	var obstacles []run.Obstacle
	for _, ref := range slices.SortedFunc(maps.Keys(n.before), workload.Ref.Compare) {
		w := view.Workloads.Get(ref)
		if w == nil || n.replaced[ref] || !n.moved[ref] && slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return n.blocked[pod.UID] }) {
			continue
		}
		switch ready, wanted := l.evictor.Ready(w), l.wanted(n, w); {
		case ready >= wanted:
		case l.leaving == nil || !l.failsByItself(view, w):
			obstacles = append(obstacles, run.Unhealthy(w, ready, wanted))
		case !l.unwell[ref]:
			// Its other pods stay where they are.
			l.unwell[ref] = true
			l.run.Warn("the other pods go on though %s", run.Unhealthy(w, ready, wanted).What)
		}
	}
	return obstacles
}
