package cluster

import (
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// trimmer serves one informer.
type trimmer struct{ lastPod atomic.Pointer[corev1.Pod] }

// trim cuts a watched object down to what the engine reads. It replaces the
// object's lists and never writes into them, and trimming twice changes nothing.
//
// Nothing trimmed is sent back: a patch starts from a fresh read. The templates that
// a plan may patch stay whole all the same, since undo records and diffs come from them.
func (t *trimmer) trim(item runtime.Object) {
	object, ok := item.(metav1.Object)
	if !ok {
		return
	}
	// The managers' names tell which tool owns a workload, unless a controller does. Ours is one to remove.
	var managers []metav1.ManagedFieldsEntry
	controlled := metav1.GetControllerOfNoCopy(object) != nil
	_, isPod := item.(*corev1.Pod)
	for _, entry := range object.GetManagedFields() {
		if !controlled || !isPod && isOurEntry(entry) {
			managers = append(managers, metav1.ManagedFieldsEntry{Manager: entry.Manager})
		}
	}
	object.SetManagedFields(managers)
	if annotations := object.GetAnnotations(); annotations[corev1.LastAppliedConfigAnnotation] != "" {
		object.SetAnnotations(lo.OmitByKeys(annotations, []string{corev1.LastAppliedConfigAnnotation}))
	}

	switch object := item.(type) {
	case *corev1.Pod:
		trimSpec(&object.Spec)
		object.Status.InitContainerStatuses = trimStatuses(object.Status.InitContainerStatuses)
		object.Status.ContainerStatuses = trimStatuses(object.Status.ContainerStatuses)
		object.Status.EphemeralContainerStatuses = nil
		t.shareWithLast(object)
	case *corev1.Node:
		object.Status.Images = nil
	case *batchv1.Job:
		trimSpec(&object.Spec.Template.Spec)
	case *appsv1.ReplicaSet:
		if controlled {
			trimSpec(&object.Spec.Template.Spec)
		}
	}
}

// shareWithLast lets like pods share memory. Lists come in order of name, so replicas follow one another.
func (t *trimmer) shareWithLast(pod *corev1.Pod) {
	if last := t.lastPod.Load(); last != nil {
		share(&pod.Labels, last.Labels)
		share(&pod.Annotations, last.Annotations)
		share(&pod.OwnerReferences, last.OwnerReferences)
		share(&pod.Spec.InitContainers, last.Spec.InitContainers)
		share(&pod.Spec.Containers, last.Spec.Containers)
		share(&pod.Spec.Volumes, last.Spec.Volumes)
		share(&pod.Spec.NodeSelector, last.Spec.NodeSelector)
		share(&pod.Spec.Tolerations, last.Spec.Tolerations)
		share(&pod.Spec.Affinity, last.Spec.Affinity)
		share(&pod.Spec.TopologySpreadConstraints, last.Spec.TopologySpreadConstraints)
	}
	t.lastPod.Store(pod)
}

func share[T any](own *T, earlier T) {
	if reflect.DeepEqual(*own, earlier) {
		*own = earlier
	}
}

// trimSpec keeps all that bears on where a pod can run and on what it loses by moving.
func trimSpec(spec *corev1.PodSpec) {
	spec.InitContainers, spec.Containers = trimContainers(spec.InitContainers), trimContainers(spec.Containers)
	spec.EphemeralContainers = nil
	if i := slices.IndexFunc(spec.Volumes, isTokenVolume); i >= 0 {
		spec.Volumes = slices.Concat(spec.Volumes[:i], spec.Volumes[i+1:])
	}
}

// isTokenVolume spots the volume that admission adds to nearly every pod.
func isTokenVolume(volume corev1.Volume) bool {
	return volume.Projected != nil && strings.HasPrefix(volume.Name, "kube-api-access-")
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	var trimmed []corev1.Container
	for _, c := range containers {
		trimmed = append(trimmed, corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy})
	}
	return trimmed
}

func trimStatuses(statuses []corev1.ContainerStatus) []corev1.ContainerStatus {
	var trimmed []corev1.ContainerStatus
	for _, s := range statuses {
		trimmed = append(trimmed, corev1.ContainerStatus{Name: s.Name, State: s.State, Ready: s.Ready, RestartCount: s.RestartCount})
	}
	return trimmed
}
