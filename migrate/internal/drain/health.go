package drain

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/evict"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// health is how many ready pods each workload of a batch had before it was touched.
type health map[workload.Ref]int32

// noteHealth writes on each node how healthy its pods' workloads are, before any
// is evicted. A resumed drain then still waits for the replacements, and
// does not take a workload that it has weakened for one that was always so.
func noteHealth(ctx context.Context, c *cluster.Cluster, view *cluster.View, batch []*corev1.Node) (health, error) {
	all := health{}
	for _, node := range batch {
		if node = view.Node(node.Name); node == nil {
			continue
		}
		noted := health{}
		_ = json.Unmarshal([]byte(node.Annotations[cluster.EvictingMark]), &noted) // Absent or damaged, it is written anew.
		known := len(noted)
		for _, pod := range view.Tenants(node.Name) {
			w := view.Workloads.Of(pod)
			if _, found := noted[w.Ref]; !found && w.DrainMove() != workload.Wait && w.DrainMove() != workload.Remove {
				noted[w.Ref] = w.Ready()
			}
		}
		if len(noted) > known {
			text, err := json.Marshal(noted)
			if err == nil {
				err = c.ChangeNode(ctx, node.Name, func(live *corev1.Node) {
					metav1.SetMetaDataAnnotation(&live.ObjectMeta, cluster.EvictingMark, string(text))
				})
			}
			if err != nil {
				return nil, err
			}
		}
		for ref, ready := range noted {
			all[ref] = max(all[ref], ready)
		}
	}
	return all, nil
}

// whole is how many ready pods the workload has when none is missing.
func (h health) whole(w *workload.Workload) int32 {
	if w.Scalable() && w.Object != nil {
		return w.Replicas
	}
	// Another kind of controller does not tell us what it wants.
	return max(h[w.Ref], w.Replicas)
}

// shortfalls returns the workloads that are less healthy than they were.
func (h health) shortfalls(view *cluster.View, evictor *evict.Evictor) []run.Obstacle {
	var obstacles []run.Obstacle
	for _, ref := range slices.SortedFunc(maps.Keys(h), workload.Ref.Compare) {
		if w := view.Workloads.Get(ref); w != nil {
			if ready, wanted := evictor.Ready(w), min(h[ref], h.whole(w)); ready < wanted {
				obstacles = append(obstacles, run.Unhealthy(w, ready, wanted))
			}
		}
	}
	return obstacles
}
