package capacity

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
)

// Rival finds a placeholder that has no node yet, and could take the need's room once it is released.
// The scheduler would serve it first, and leave the evicted pod's replacement to wait for a launch.
func (c *Reserver) Rival(view *cluster.View, need Need) (run.Obstacle, bool) {
	node := c.NodeFor(view, need)
	if node == nil {
		return run.Obstacle{}, false
	}
	if c.booked.keepOut(view) {
		return run.Obstacle{What: "a new pod has no node, and would take the room of pod " + cluster.PodName(need.Pod)}, true
	}
	for _, key := range slices.Sorted(maps.Keys(c.held)) {
		pod, _ := c.held[key].look(view)
		// One that has to be near another pod may be waiting for this very move.
		if pod == nil || pod.Spec.NodeName != "" || followsAnother(pod) {
			continue
		}
		if cluster.Suits(&pod.Spec, node) {
			return c.noRoom(pod, "pod "+pod.Annotations[standsForAnnotation]), true
		}
	}
	return run.Obstacle{}, false
}

// NodeFor returns the node that holds the need's room, or nil.
func (c *Reserver) NodeFor(view *cluster.View, need Need) *corev1.Node {
	if own, found := c.held[need.key()]; found && view.Placeholders[own.pod.Name] != nil {
		return view.Node(view.Placeholders[own.pod.Name].Spec.NodeName)
	}
	return nil
}

func followsAnother(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
}
