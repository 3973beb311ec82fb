package fit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// placement is a choice of nodes. Workloads that make the same one share it, and its results.
type placement struct {
	tolerations []corev1.Toleration
	affinity    nodeaffinity.RequiredNodeAffinity
	// alternatives holds the selector together with each term of the required affinity.
	alternatives []scheduling.Requirements
	// refusal says why Karpenter would not look at the pod at all.
	refusal *rejection
	matches map[*pool][]*offer
}

func (p *placement) selects(node *corev1.Node) bool {
	matched, err := p.affinity.Match(node)
	return matched && err == nil
}

// offersOf returns the pool's offers that the selectors and tolerations allow.
func (p *placement) offersOf(from *pool) []*offer {
	offers, known := p.matches[from]
	if !known {
		if from.taints.Tolerates(p.tolerations) == nil {
			offers = p.selected(from)
		}
		p.matches[from] = offers
	}
	return offers
}

func (p *placement) selected(from *pool) []*offer {
	if !slices.ContainsFunc(p.alternatives, func(wanted scheduling.Requirements) bool { return workload.Satisfies(from.requirements, wanted) }) {
		return nil
	}
	var offers []*offer
	for _, m := range from.machines {
		for _, o := range m.offers {
			if slices.ContainsFunc(p.alternatives, o.satisfies) {
				offers = append(offers, o)
			}
		}
	}
	return offers
}

func (c *cluster) placementOf(spec *corev1.PodSpec) *placement {
	trimmed := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: spec.NodeSelector, Tolerations: slices.Clone(spec.Tolerations)}}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		trimmed.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.DeepCopy(),
		}}
	}
	workload.Tolerate.Revert(trimmed)
	workload.Pin.Revert(trimmed)
	key := trimmed.Spec.String()
	if p := c.placements[key]; p != nil {
		return p
	}
	p := &placement{
		tolerations: trimmed.Spec.Tolerations,
		affinity:    nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: trimmed.Spec}),
		matches:     map[*pool][]*offer{},
	}
	var selector []corev1.NodeSelectorRequirement
	for _, label := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		selector = append(selector, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.NodeSelector[label]}})
	}
	for _, term := range requiredTerms(&trimmed.Spec) {
		term.MatchExpressions = slices.Concat(selector, term.MatchExpressions)
		if p.refusal == nil {
			p.refusal = refusalOf(term)
		}
	}
	// The refusal speaks for a pod that names its node. A DaemonSet's pods each name theirs, and a new node gets one too.
	for i, terms := 0, podspec.NodeTerms(&trimmed.Spec); i < len(terms); i++ {
		terms[i].MatchFields = nil
	}
	p.alternatives = workload.NodeRequirements(&trimmed.Spec)
	c.placements[key] = p
	return p
}

// requiredTerms returns the terms of the required node affinity, or one that is empty.
func requiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if terms := podspec.NodeTerms(spec); len(terms) > 0 {
		return terms
	}
	return []corev1.NodeSelectorTerm{{}}
}

// refusalOf applies the validation by which Karpenter passes over a pending pod.
func refusalOf(term corev1.NodeSelectorTerm) *rejection {
	ctx := logr.NewContext(context.Background(), logr.Discard())
	for _, e := range slices.Concat(term.MatchFields, term.MatchExpressions) {
		rule := fmt.Sprintf("%s %s %v", e.Key, e.Operator, e.Values)
		namesNode := e.Key == corev1.LabelHostname || e.Key == metav1.ObjectNameField
		switch {
		case namesNode && e.Operator == corev1.NodeSelectorOpIn:
			return reject("fit-hostname-pin", "it requires %s, and no new node will have that name", rule)
		case namesNode:
			return reject("fit-ignored-by-karpenter", "it requires %s, and Karpenter launches no node for a pod that selects by node name", rule)
		case karpv1.ValidateRequirement(ctx, karpv1.NodeSelectorRequirementWithMinValues{Key: e.Key, Operator: e.Operator, Values: e.Values}) != nil:
			return reject("fit-ignored-by-karpenter", "it requires %s, which Karpenter rejects as reserved or invalid, so it launches no node for the pod", rule)
		}
	}
	return nil
}
