// Package workload groups pods by the controller that owns them, and says how
// each such workload can be moved. Planning and applying share these rules.
package workload

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload is a top-level controller, or a bare pod, with what belongs to it.
// It shares memory with the objects it was indexed from.
type Workload struct {
	Ref Ref
	// Object is the typed controller or bare pod. It is nil when only its pods were seen.
	Object metav1.Object
	// Template is never nil: with no controller to give one, it comes from a pod.
	Template *corev1.PodTemplateSpec
	Selector *metav1.LabelSelector
	// Replicas is the wanted count, or the number of pods where the kind has none.
	Replicas int32
	// Pods are those that have not finished, terminating ones included.
	Pods []*corev1.Pod
	// PDBs match one of its pods or its template.
	PDBs []*policyv1.PodDisruptionBudget
	HPA  *autoscalingv2.HorizontalPodAutoscaler
	// Claims are the volume claims that its pods or its template mount.
	Claims []*corev1.PersistentVolumeClaim
}

// Ready counts the pods that are ready and not terminating.
func (w *Workload) Ready() int32 {
	var ready int32
	for _, pod := range w.Pods {
		if IsReady(pod) {
			ready++
		}
	}
	return ready
}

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
