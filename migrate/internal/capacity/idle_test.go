package capacity

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestLimitsReserveNothingMore(t *testing.T) {
	list := func(pairs ...string) corev1.ResourceList {
		all := corev1.ResourceList{}
		for i := 0; i < len(pairs); i += 2 {
			all[corev1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
		}
		return all
	}
	large := list("cpu", "2", "memory", "1Gi", "nvidia.com/gpu", "1")
	for _, c := range []struct{ asked, requests, limits corev1.ResourceList }{
		{nil, list("cpu", "0", "memory", "0"), list("cpu", "100m", "memory", "64Mi")},
		{list("memory", "4Mi"), list("cpu", "0", "memory", "4Mi"), list("cpu", "100m", "memory", "64Mi")},
		{large, large, list("cpu", "2100m", "memory", "1Gi", "nvidia.com/gpu", "1")},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: c.asked}}}}}
		if got, want := requirementsOf(pod), (corev1.ResourceRequirements{Requests: c.requests, Limits: c.limits}); !equality.Semantic.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got.String(), want.String())
		}
	}
}
