package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Keys returns the node labels that a pod's rules mention, in no order.
func Keys(spec *corev1.PodSpec) []string {
	keys := slices.Collect(maps.Keys(spec.NodeSelector))
	for _, constraint := range spec.TopologySpreadConstraints {
		keys = append(keys, constraint.TopologyKey)
	}
	if spec.Affinity == nil {
		return keys
	}
	terms := slices.Clone(requiredTerms(spec))
	if affinity := spec.Affinity.NodeAffinity; affinity != nil {
		for _, preferred := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, preferred.Preference)
		}
	}
	for _, term := range terms {
		for _, expression := range term.MatchExpressions {
			keys = append(keys, expression.Key)
		}
	}
	var podTerms []corev1.PodAffinityTerm
	if affinity := spec.Affinity.PodAffinity; affinity != nil {
		podTerms = append(podTerms, affinity.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	if affinity := spec.Affinity.PodAntiAffinity; affinity != nil {
		podTerms = append(podTerms, affinity.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	for _, term := range podTerms {
		keys = append(keys, term.TopologyKey)
	}
	return keys
}

func requiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}
