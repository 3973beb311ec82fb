package audit

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func (a *auditor) checkSpread() {
	zoneOf := make(map[string]string, len(a.Cluster.Nodes))
	for _, node := range a.Cluster.Nodes {
		zoneOf[node.Name] = node.Labels[corev1.LabelTopologyZone]
	}
	demand := a.demandByPool()
	for _, m := range a.movers {
		spreads := takesHostPort(&m.Template.Spec) || slices.ContainsFunc(antiAffinityTerms(&m.Template.Spec), m.isOwnTerm)
		for _, rule := range m.Template.Spec.TopologySpreadConstraints {
			// A rule that counts the wrong pods has a finding of its own.
			spreads = true
			if !m.isSelectedBy(rule.LabelSelector) {
				a.add(finding.New("spread-selector-misses", m.Ref.String(),
					"Its spread over %s counts pods that match %s, and its own do not. The rule does not keep them apart.",
					rule.TopologyKey, metav1.FormatLabelSelector(rule.LabelSelector)))
			}
		}
		switch {
		case !m.serves():
		case m.Replicas == 1 && !m.holdsItsNode() && !a.isHeldByBudget(m):
			a.add(finding.New("single-replica", m.Ref.String(),
				"It has one replica, and will be down for a while each time Karpenter consolidates or replaces its node."))
		case m.Replicas > 1 && !spreads:
			a.add(finding.New("replicas-not-spread", m.Ref.String(),
				"Nothing keeps its %d replicas apart, so Karpenter may pack them all onto one node.%s", m.Replicas, a.exposure(m, zoneOf, demand)))
		}
	}
}

// takesHostPort reports whether no two such pods can share a node.
func takesHostPort(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(running(spec), func(c *corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return spec.HostNetwork || port.HostPort != 0 })
	})
}

func (a *auditor) isHeldByBudget(m mover) bool {
	return slices.ContainsFunc(m.PDBs, func(pdb *policyv1.PodDisruptionBudget) bool { return a.budgets[pdb].allowed() == 0 })
}

func (m mover) isSelectedBy(labelSelector *metav1.LabelSelector) bool {
	selector, err := metav1.LabelSelectorAsSelector(labelSelector)
	return err == nil && slices.ContainsFunc(m.LabelSets(), func(set labels.Set) bool { return selector.Matches(set) })
}

// isOwnTerm reports whether the term is about the workload's own pods.
func (m mover) isOwnTerm(term corev1.PodAffinityTerm) bool {
	elsewhere := len(term.Namespaces) > 0 && term.NamespaceSelector == nil && !slices.Contains(term.Namespaces, m.Ref.Namespace)
	return !elsewhere && m.isSelectedBy(term.LabelSelector)
}

// antiAffinityTerms includes preferences, which Karpenter tries to honour.
func antiAffinityTerms(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	terms := slices.Clone(spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, preferred := range spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		terms = append(terms, preferred.PodAffinityTerm)
	}
	return terms
}

// exposure says what losing one node or one zone would cost today. It is empty with no pods to count.
func (a *auditor) exposure(m mover, zoneOf map[string]string, demand map[string]load) string {
	perNode, perZone, placed := map[string]int{}, map[string]int{}, 0
	for _, pod := range m.Pods {
		if pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
			continue
		}
		placed++
		perNode[pod.Spec.NodeName]++
		if zone := zoneOf[pod.Spec.NodeName]; zone != "" {
			perZone[zone]++
		}
	}
	if placed == 0 {
		return ""
	}
	text := fmt.Sprintf(" Today losing one node takes up to %d%% of them", 100*perNode[fullest(perNode)]/placed)
	if len(perZone) == 0 {
		return text + "."
	}
	zone := fullest(perZone)
	return text + fmt.Sprintf(", and losing %s takes %d%%.%s", zone, 100*perZone[zone]/placed, a.roomOutside(zone, m.Pools, demand))
}

func fullest(counts map[string]int) string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
}

// load is an amount of each limited resource: CPUs, and bytes of memory.
type load map[corev1.ResourceName]float64

var limited = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// demandByPool sums the requests that each pool takes over, sharing out a workload that has several.
func (a *auditor) demandByPool() map[string]load {
	demand := map[string]load{}
	for _, m := range a.movers {
		requests := podRequests(m.Workload)
		for _, pool := range m.Pools {
			if demand[pool] == nil {
				demand[pool] = load{}
			}
			for _, name := range limited {
				amount := requests[name]
				demand[pool][name] += amount.AsApproximateFloat64() * float64(m.Replicas) / float64(len(m.Pools))
			}
		}
	}
	return demand
}

func podRequests(w *workload.Workload) corev1.ResourceList {
	return resourcehelper.PodRequests(&corev1.Pod{Spec: *admitted(w)}, resourcehelper.PodResourcesOptions{})
}

// roomOutside says whether the pools could carry all their pods without one zone.
func (a *auditor) roomOutside(zone string, names []string, demand map[string]load) string {
	var known, others []*karpv1.NodePool
	for _, name := range names {
		if pool := a.pools[name]; pool != nil {
			known = append(known, pool)
			if zones := allowedValues(pool, corev1.LabelTopologyZone); len(zones) != 1 || zones[0] != zone {
				others = append(others, pool)
			}
		}
	}
	switch {
	case len(known) == 0:
		return ""
	case len(others) == 0:
		return " Its pools have no other zone."
	}
	for _, resource := range limited {
		var needed, room float64
		for _, pool := range known {
			needed += demand[pool.Name][resource]
		}
		unlimited := false
		for _, pool := range others {
			limit, set := pool.Spec.Limits[resource]
			unlimited, room = unlimited || !set, room+limit.AsApproximateFloat64()
		}
		if !unlimited && needed > room {
			return fmt.Sprintf(" The other zones could not carry the loss: their pools' %s limits are %.0f%% of what the pods request.", resource, 100*room/needed)
		}
	}
	return " The pools' limits let the other zones carry the loss."
}

// allowedValues returns the values that a pool confines a label to, or nil if it does not.
func allowedValues(pool *karpv1.NodePool, key string) []string {
	for _, requirement := range pool.Spec.Template.Spec.Requirements {
		if requirement.Key == key && requirement.Operator == corev1.NodeSelectorOpIn {
			return requirement.Values
		}
	}
	return nil
}
