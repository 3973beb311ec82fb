package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Selects reports whether the pod's selector and required node affinity match the node.
func Selects(spec *corev1.PodSpec, node *corev1.Node) bool {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: spec.NodeSelector, Affinity: spec.Affinity}}
	matched, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return err == nil && matched
}

// Suits reports whether the node's labels and taints let the pod run there.
func Suits(spec *corev1.PodSpec, node *corev1.Node) bool {
	return Selects(spec, node) && workload.Tolerates(spec, node.Spec.Taints...)
}

// HasVolumeClaim reports whether the pod mounts a PersistentVolumeClaim, which may tie it to a zone.
func HasVolumeClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
}

// IsUnschedulable reports whether the scheduler has tried the pod and found no node for it.
func IsUnschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
	})
}

// Trouble says in a few words why a pod is not ready.
func Trouble(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "is shutting down"
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "is Pending (" + cmp.Or(condition.Message, condition.Reason) + ")"
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil && waiting.Reason != "" {
			return "is not ready (" + waiting.Reason + ")"
		}
	}
	return "is not ready"
}
