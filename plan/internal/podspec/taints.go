package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// HardTaints leaves out the taints that only express a preference.
func HardTaints(taints []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule })
}

var passingPrefixes = []string{
	"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter-migrate/", "ToBeDeletedBy", "DeletionCandidateOf",
}

// IsPassing reports whether the taint comes and goes with a node's state.
func IsPassing(taint corev1.Taint) bool {
	return slices.ContainsFunc(passingPrefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}
