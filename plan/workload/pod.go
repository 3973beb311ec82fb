package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
)

// IsReady reports whether the pod serves: it is ready and not terminating.
func IsReady(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp != nil {
		return false
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// IsFinished reports whether the pod has run to its end.
func IsFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsMirror reports whether the pod is the API's copy of a kubelet's static pod.
func IsMirror(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

// Tolerates reports whether none of the taints keeps the pod away.
func Tolerates(spec *corev1.PodSpec, taints ...corev1.Taint) bool {
	const withComparisons = true
	hard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	_, refused := corev1helpers.FindMatchingUntoleratedTaint(klog.Logger{}, taints, spec.Tolerations, hard, withComparisons)
	return !refused
}

// AvoidsKarpenter reports whether the pod refuses Karpenter's nodes, as Karpenter's controller does.
func AvoidsKarpenter(spec *corev1.PodSpec) bool {
	return alwaysRequires(spec, func(r corev1.NodeSelectorRequirement) bool {
		return r.Key == karpv1.NodePoolLabelKey && r.Operator == corev1.NodeSelectorOpDoesNotExist
	})
}

// alwaysRequires reports whether the pod has a required node affinity, with such a requirement in every alternative.
func alwaysRequires(spec *corev1.PodSpec, wanted func(corev1.NodeSelectorRequirement) bool) bool {
	terms := podspec.NodeTerms(spec)
	return len(terms) > 0 && !slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, wanted)
	})
}
