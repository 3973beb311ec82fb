package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
)

// Keys returns the node labels that a pod's rules mention, in no order.
func Keys(spec *corev1.PodSpec) []string {
	keys := slices.Collect(maps.Keys(spec.NodeSelector))
	for _, constraint := range spec.TopologySpreadConstraints {
		keys = append(keys, constraint.TopologyKey)
	}
	terms := slices.Clone(podspec.NodeTerms(spec))
	for _, preferred := range podspec.PreferredNodeTerms(spec) {
		terms = append(terms, preferred.Preference)
	}
	for _, term := range terms {
		for _, expression := range term.MatchExpressions {
			keys = append(keys, expression.Key)
		}
	}
	for _, term := range slices.Concat(podspec.AffinityTerms(spec), podspec.AntiAffinityTerms(spec)) {
		keys = append(keys, term.TopologyKey)
	}
	return keys
}
