package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Selects reports whether the selector matches the workload's template or one of its pods.
func Selects(labelSelector *metav1.LabelSelector, w *workload.Workload) bool {
	selector, err := metav1.LabelSelectorAsSelector(labelSelector)
	return err == nil && slices.ContainsFunc(w.LabelSets(), func(set labels.Set) bool { return selector.Matches(set) })
}

// IsOwnTerm reports whether one of the workload's affinity terms is about its own pods.
func IsOwnTerm(term corev1.PodAffinityTerm, w *workload.Workload) bool {
	elsewhere := len(term.Namespaces) > 0 && term.NamespaceSelector == nil && !slices.Contains(term.Namespaces, w.Ref.Namespace)
	return !elsewhere && Selects(term.LabelSelector, w)
}
