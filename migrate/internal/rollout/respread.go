package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/evict"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// respread fixes hard spreads that the batch's rollouts broke. The scheduler counts
// the old pods when it places the new ones, so 2/2/2 can end as 3/1/2 once they go.
// Evicting from the fullest domain puts that right, since the replacement has to obey the rule.
func respread(ctx context.Context, r *run.Run, room *capacity.Reserver, batch []Change) error {
	evictor := evict.New(r, room)
	evictions := map[workload.Ref]int32{}
	return r.Await(ctx, "hard spreads to be even", func(view *cluster.View) ([]run.Obstacle, error) {
		var all []run.Obstacle
		for _, change := range batch {
			w := view.Workloads.Get(change.Ref)
			if w == nil || !restarts(w) {
				continue
			}
			if ready := evictor.Ready(w); evictions[w.Ref] > 0 && ready < w.Replicas {
				all = append(all, run.Unhealthy(w, ready, w.Replicas))
				continue
			}
			need, uneven := misplaced(view, w)
			if !uneven {
				continue
			}
			if evictions[w.Ref] >= w.Replicas {
				return nil, &run.Blocked{Summary: "a hard spread does not hold", Obstacles: []run.Obstacle{{
					What: fmt.Sprintf("%s is still uneven after %d evictions", w.Ref, evictions[w.Ref]), Fix: "check its topologySpreadConstraints",
				}}}
			}
			obstacles, err := evictor.Try(ctx, view, need, w.Replicas)
			if err == nil {
				_, err = evictor.Collect()
			}
			if err != nil {
				return nil, err
			}
			if evictor.Evicted(need.Pod) {
				evictions[w.Ref]++
				r.Say("evicted pod %s to restore the hard spread of %s", cluster.PodName(need.Pod), w.Ref)
			}
			all = append(all, obstacles...)
		}
		return all, room.Tend(ctx, view)
	})
}

// misplaced returns a pod that has to move for the workload's hard spreads to hold, and where to.
func misplaced(view *cluster.View, w *workload.Workload) (capacity.Need, bool) {
	for _, spread := range w.Template.Spec.TopologySpreadConstraints {
		// Over hostnames a rollout cannot overfill a domain: some node always has none.
		if spread.WhenUnsatisfiable != corev1.DoNotSchedule || spread.TopologyKey == corev1.LabelHostname {
			continue
		}
		counts, own := census(view, w, spread)
		if len(counts) < 2 {
			continue
		}
		domains := slices.Sorted(maps.Keys(counts))
		slices.SortStableFunc(domains, func(a, b string) int { return int(counts[a] - counts[b]) })
		if least, most := domains[0], domains[len(domains)-1]; counts[most]-counts[least] > spread.MaxSkew && own[most] != nil {
			return capacity.Need{Pod: own[most], Workload: w, Domain: map[string]string{spread.TopologyKey: least}}, true
		}
	}
	return capacity.Need{}, false
}

// census counts the rule's pods in each domain that has one or could take one. own holds one of the workload's in each.
func census(view *cluster.View, w *workload.Workload, rule corev1.TopologySpreadConstraint) (counts map[string]int32, own map[string]*corev1.Pod) {
	selector, err := metav1.LabelSelectorAsSelector(rule.LabelSelector)
	if err != nil {
		return nil, nil
	}
	counted := func(pod *corev1.Pod) bool {
		return pod.Namespace == w.Ref.Namespace && pod.DeletionTimestamp == nil && !workload.IsFinished(pod) &&
			selector.Matches(labels.Set(pod.Labels))
	}
	counts, own = map[string]int32{}, map[string]*corev1.Pod{}
	for _, node := range view.Nodes {
		domain := node.Labels[rule.TopologyKey]
		if domain == "" || !cluster.Selects(&w.Template.Spec, node) {
			continue
		}
		if cluster.IsReady(node) && !cluster.IsLeaving(node) && workload.Tolerates(&w.Template.Spec, node.Spec.Taints...) {
			counts[domain] += 0
		}
		for _, pod := range view.PodsOn(node.Name) {
			if !counted(pod) {
				continue
			}
			counts[domain]++
			if view.Workloads.Of(pod) == w {
				own[domain] = pod
			}
		}
	}
	return counts, own
}
