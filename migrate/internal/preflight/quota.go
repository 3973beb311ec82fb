package preflight

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresource "k8s.io/component-helpers/resource"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// quota checks that each workload that moves has room for one more pod, where it
// needs a surge, and for its placeholders. With that room a move can always get on.
func (c *checker) quota(ctx context.Context) ([]Check, error) {
	quotas, err := cluster.Fetch(ctx, func(ctx context.Context) (*corev1.ResourceQuotaList, error) {
		return c.Cluster.Kube.CoreV1().ResourceQuotas(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return []Check{found(Unknown, "grant that read", "could not list ResourceQuotas: %v", err)}, nil
	}
	var faults []Check
	for _, w := range c.movers() {
		_, unavailable, _ := w.Rollout()
		surges := w.move == workload.Surge || w.move == workload.Shift && unavailable == 0
		for _, quota := range quotas.Items {
			pods, purpose := 0, ""
			switch {
			case quota.Namespace == plan.Namespace:
				pods, purpose = len(w.Pods), "the placeholders"
			case quota.Namespace == w.Ref.Namespace && surges:
				pods, purpose = 1, "a surge pod"
			}
			if short := exceeded(quota, w.Pods[0], pods); short != "" {
				result := c.from(w.phase)
				if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil || c.phase.Name == plan.Finalize {
					// It may not apply to these pods; and finalize passes over a workload that it holds.
					result = Warn
				}
				faults = append(faults, found(result, "raise the quota for the length of the migration",
					"ResourceQuota %s/%s has no %s left for %s of %s", quota.Namespace, quota.Name, short, purpose, w.Ref))
			}
		}
	}
	return orPassed(faults, "ResourceQuotas leave room for surge pods and placeholders"), nil
}

// exceeded returns a resource of the quota that has no room for that many more such pods.
func exceeded(quota corev1.ResourceQuota, pod *corev1.Pod, pods int) corev1.ResourceName {
	one := resource.MustParse("1")
	usage := corev1.ResourceList{corev1.ResourcePods: one, "count/pods": one}
	for name, quantity := range podresource.PodRequests(pod, podresource.PodResourcesOptions{}) {
		usage[name], usage["requests."+name] = quantity, quantity
	}
	for name, quantity := range podresource.PodLimits(pod, podresource.PodResourcesOptions{}) {
		usage["limits."+name] = quantity
	}
	for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
		wanted := usage[name].DeepCopy()
		if wanted.Mul(int64(pods)); wanted.IsZero() {
			continue
		}
		if wanted.Add(quota.Status.Used[name]); wanted.Cmp(quota.Status.Hard[name]) > 0 {
			return name
		}
	}
	return ""
}
