package fit

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// peerRule is a label selector over pods, as a spread constraint or an affinity term has.
type peerRule struct {
	selector *metav1.LabelSelector
	// sameKeys and otherKeys are matchLabelKeys and mismatchLabelKeys.
	sameKeys, otherKeys []string
	namespaces          []string
	namespaceSelector   *metav1.LabelSelector
}

func ruleOfTerm(term *corev1.PodAffinityTerm) peerRule {
	return peerRule{term.LabelSelector, term.MatchLabelKeys, term.MismatchLabelKeys, term.Namespaces, term.NamespaceSelector}
}

func ruleOfSpread(spread *corev1.TopologySpreadConstraint) peerRule {
	return peerRule{selector: spread.LabelSelector, sameKeys: spread.MatchLabelKeys}
}

// perRevision reports whether the pods of a rollout ignore those that they replace.
func (r peerRule) perRevision() bool {
	return slices.Contains(r.sameKeys, appsv1.DefaultDeploymentUniqueLabelKey) || slices.Contains(r.sameKeys, appsv1.ControllerRevisionHashLabelKey)
}

// matcher returns the rule's test of another pod's labels, for a pod with the given ones.
func (r peerRule) matcher(own map[string]string) func(map[string]string) bool {
	selector, err := metav1.LabelSelectorAsSelector(r.selector)
	if err != nil {
		selector = labels.Nothing()
	}
	return func(other map[string]string) bool {
		return selector.Matches(labels.Set(other)) &&
			!slices.ContainsFunc(r.sameKeys, func(key string) bool { return own[key] != "" && own[key] != other[key] }) &&
			!slices.ContainsFunc(r.otherKeys, func(key string) bool { return own[key] != "" && own[key] == other[key] })
	}
}

// peerIndex finds the workloads that a rule selects.
type peerIndex struct {
	all        []*workload.Workload
	byLabel    map[[2]string][]*workload.Workload
	namespaces map[string]labels.Set
	tenants    map[*workload.Workload]*tenant
}

func newPeerIndex(c *cluster) *peerIndex {
	index := &peerIndex{
		all: c.Workloads.All, byLabel: map[[2]string][]*workload.Workload{},
		namespaces: map[string]labels.Set{}, tenants: map[*workload.Workload]*tenant{},
	}
	for _, w := range index.all {
		for key, value := range labelsOf(w) {
			index.byLabel[[2]string{key, value}] = append(index.byLabel[[2]string{key, value}], w)
		}
		index.namespaces[w.Ref.Namespace] = labels.Set{corev1.LabelMetadataName: w.Ref.Namespace}
	}
	for _, namespace := range c.Snapshot.Kubernetes.Namespaces {
		if set := index.namespaces[namespace.Name]; set != nil {
			maps.Copy(set, namespace.Labels)
		}
	}
	for _, t := range c.tenants {
		index.tenants[t.Workload] = t
	}
	return index
}

// find returns whether the rule selects the workload's own pods, and which other workloads it selects.
func (x *peerIndex) find(own *workload.Workload, rule peerRule) (self bool, others []*workload.Workload) {
	if rule.selector == nil {
		return false, nil
	}
	candidates := x.all
	narrow := func(key, value string) {
		if fewer := x.byLabel[[2]string{key, value}]; len(fewer) < len(candidates) {
			candidates = fewer
		}
	}
	for key, value := range rule.selector.MatchLabels {
		narrow(key, value)
	}
	for _, e := range rule.selector.MatchExpressions {
		if e.Operator == metav1.LabelSelectorOpIn && len(e.Values) == 1 {
			narrow(e.Key, e.Values[0])
		}
	}
	matches, inScope := rule.matcher(labelsOf(own)), x.scope(own.Ref.Namespace, rule)
	for _, w := range candidates {
		switch {
		case !inScope(w.Ref.Namespace) || !matches(labelsOf(w)):
		case w == own:
			self = true
		case !rule.perRevision():
			others = append(others, w)
		}
	}
	return self, others
}

func (x *peerIndex) scope(own string, rule peerRule) func(namespace string) bool {
	if len(rule.namespaces) == 0 && rule.namespaceSelector == nil {
		return func(namespace string) bool { return namespace == own }
	}
	selected := peerRule{selector: rule.namespaceSelector}.matcher(nil)
	return func(namespace string) bool {
		return slices.Contains(rule.namespaces, namespace) || selected(x.namespaces[namespace])
	}
}

// countByDomain counts the workloads' pods in each domain that they run in today.
func (c *cluster) countByDomain(key string, workloads ...*workload.Workload) map[string]int {
	counts := map[string]int{}
	for _, w := range workloads {
		for _, pod := range w.Pods {
			if h := c.hosts[pod.Spec.NodeName]; h != nil && pod.DeletionTimestamp == nil {
				if domain, found := h.node.Labels[key]; found {
					counts[domain]++
				}
			}
		}
	}
	return counts
}
