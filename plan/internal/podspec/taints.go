package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// HardTaints leaves out the taints that only express a preference.
func HardTaints(taints []corev1.Taint) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule })
}
