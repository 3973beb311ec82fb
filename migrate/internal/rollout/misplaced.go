package rollout

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// misplaced is a pod that a rollout has put where it should not be, and where to make room for it.
type misplaced struct {
	capacity.Need
	// aim completes "to", and says what its eviction is for.
	aim string
	// hard is set where the workload's own rule is broken.
	hard bool
}

// straggler finds a pod of a shifted workload that is not on one of Karpenter's nodes.
func straggler(view *cluster.View, w *workload.Workload) (misplaced, bool) {
	// Such a spread counts every old node, so it may well send the replacement back to one.
	overHosts := slices.ContainsFunc(w.Template.Spec.TopologySpreadConstraints, func(rule corev1.TopologySpreadConstraint) bool {
		return rule.WhenUnsatisfiable == corev1.DoNotSchedule && rule.TopologyKey == corev1.LabelHostname
	})
	pod, found := lo.Find(w.Pods, func(pod *corev1.Pod) bool {
		node := view.Node(pod.Spec.NodeName)
		return node != nil && cluster.PoolOf(node) == "" && pod.DeletionTimestamp == nil
	})
	return misplaced{Need: capacity.Need{Pod: pod, Workload: w}, aim: "bring " + w.Ref.String() + " onto Karpenter's nodes"},
		found && !overHosts && workload.Shifted(w.Template)
}

// missingFrom finds a pod to send to the zone, if the workload has none there, could have, and is in fewer zones than it was.
func missingFrom(view *cluster.View, w *workload.Workload, zone string, zonesBefore int) (misplaced, bool) {
	byZone := map[string][]*corev1.Pod{}
	for _, pod := range w.Pods {
		if node := view.Node(pod.Spec.NodeName); node != nil && pod.DeletionTimestamp == nil {
			byZone[zoneOf(node)] = append(byZone[zoneOf(node)], pod)
		}
	}
	if len(byZone) == 0 || len(byZone) >= zonesBefore || len(byZone[zone]) > 0 {
		return misplaced{}, false
	}
	fullest := byZone[slices.MaxFunc(slices.Sorted(maps.Keys(byZone)), func(a, b string) int { return len(byZone[a]) - len(byZone[b]) })]
	need := capacity.Need{Pod: fullest[0], Workload: w, Domain: map[string]string{corev1.LabelTopologyZone: zone}}
	// A node of Karpenter's, even one that is leaving, shows that it can launch another.
	launches := slices.ContainsFunc(view.Nodes, func(node *corev1.Node) bool {
		lasting := lo.Reject(node.Spec.Taints, func(taint corev1.Taint, _ int) bool {
			return taint.Key == workload.MigrationTaintKey || taint.Key == corev1.TaintNodeUnschedulable
		})
		return zoneOf(node) == zone && cluster.PoolOf(node) != "" && cluster.Selects(&w.Template.Spec, node) && workload.Tolerates(&w.Template.Spec, lasting...)
	})
	return misplaced{Need: need, aim: "keep " + w.Ref.String() + " in " + zone}, len(fullest) > 1 && launches && !need.Follows()
}

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

// uneven finds a pod that has to move for the workload's hard spreads to hold. The scheduler counts the old pods
// when it places the new ones, so 2/2/2 can end as 3/1/2 once they go. Evicting from the fullest domain
// puts that right, since the replacement has to obey the rule.
func uneven(view *cluster.View, w *workload.Workload) (misplaced, bool) {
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
			need := capacity.Need{Pod: own[most], Workload: w, Domain: map[string]string{spread.TopologyKey: least}}
			return misplaced{Need: need, aim: "restore the hard spread of " + w.Ref.String(), hard: true}, true
		}
	}
	return misplaced{}, false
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
			// One that is still on a group has to move in any case.
			if view.Workloads.Of(pod) == w && (own[domain] == nil || cluster.PoolOf(node) == "") {
				own[domain] = pod
			}
		}
	}
	return counts, own
}
