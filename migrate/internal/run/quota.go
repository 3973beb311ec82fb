package run

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresource "k8s.io/component-helpers/resource"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Quotas are the cluster's ResourceQuotas by namespace. They are listed, since the first release's role may not watch them.
type Quotas map[string][]corev1.ResourceQuota

// QuotasLast is how long Quotas may go by one list. Where there are none, it goes by it for a minute.
const QuotasLast = 5 * time.Second

// Quotas returns the quotas as they were a moment ago.
func (r *Run) Quotas(ctx context.Context) (Quotas, error) {
	if time.Since(r.quotasRead) < lo.Ternary(len(r.quotas) == 0, time.Minute, QuotasLast) {
		return r.quotas, nil
	}
	list, err := cluster.Fetch(ctx, func(ctx context.Context) (*corev1.ResourceQuotaList, error) {
		return r.Cluster.Kube.CoreV1().ResourceQuotas(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return nil, fmt.Errorf("listing ResourceQuotas: %w", err)
	}
	r.quotas, r.quotasRead = lo.GroupBy(list.Items, func(quota corev1.ResourceQuota) string { return quota.Namespace }), time.Now()
	return r.quotas, nil
}

// RefuseSurge names a quota that has no room for one more pod like this one.
func (q Quotas) RefuseSurge(pod *corev1.Pod) (Obstacle, bool) { return q.RefuseMore(pod, 1) }

// RefuseReplacement names a quota that is exceeded, and so would refuse the pod's replacement even once it has gone.
func (q Quotas) RefuseReplacement(pod *corev1.Pod) (Obstacle, bool) { return q.RefuseMore(pod, 0) }

// RefuseMore names a quota that has no room for that many more pods like this one.
func (q Quotas) RefuseMore(pod *corev1.Pod, more int) (Obstacle, bool) {
	for _, quota := range q[pod.Namespace] {
		if !inScope(quota.Spec, pod) {
			continue
		}
		var short, raised []string
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			hard, used, takes := quota.Spec.Hard[name], quota.Status.Used[name], usage(pod, name)
			enough := takes.DeepCopy()
			enough.Mul(int64(max(1, more)))
			enough.Add(used)
			if needed := lo.Ternary(more > 0, enough, used); !takes.IsZero() && needed.Cmp(hard) > 0 {
				short, raised = append(short, fmt.Sprintf("%s: %s used of %s", name, &used, &hard)), append(raised, fmt.Sprintf("%q:%q", name, &enough))
			}
		}
		if len(short) > 0 {
			return Obstacle{
				What: fmt.Sprintf("ResourceQuota %s/%s has no room for %s (%s)", quota.Namespace, quota.Name,
					lo.Ternary(more > 1, fmt.Sprint(more, " new pods"), "a new pod"), strings.Join(short, "; ")),
				Fix: "free some of it, or raise it with " +
					Kubectl(quotaRef(quota.Namespace, quota.Name), "patch", "-p", `{"spec":{"hard":{`+strings.Join(raised, ",")+`}}}`),
				Lasting: true,
			}, true
		}
	}
	return Obstacle{}, false
}

func quotaRef(namespace, name string) workload.Ref {
	return workload.Ref{Kind: "ResourceQuota", Namespace: namespace, Name: name}
}

var quotaRefusal = regexp.MustCompile(`(?:exceeded|failed) quota: ([a-z0-9.-]+)`)

// RefusingQuota returns the quota that the API server names in its refusal of a pod in the namespace.
func RefusingQuota(namespace, message string) (workload.Ref, bool) {
	match := quotaRefusal.FindStringSubmatch(message)
	return quotaRef(namespace, lo.LastOrEmpty(match)), match != nil
}

// usage is how much of a quota's resource the pod takes.
func usage(pod *corev1.Pod, name corev1.ResourceName) resource.Quantity {
	if name == corev1.ResourcePods || name == "count/pods" {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	if limited, found := strings.CutPrefix(string(name), "limits."); found {
		return podresource.PodLimits(pod, podresource.PodResourcesOptions{})[corev1.ResourceName(limited)]
	}
	return podresource.PodRequests(pod, podresource.PodResourcesOptions{})[corev1.ResourceName(strings.TrimPrefix(string(name), "requests."))]
}

// inScope reports whether the quota counts the pod. With a scope that it does not know, it does not.
func inScope(quota corev1.ResourceQuotaSpec, pod *corev1.Pod) bool {
	rules := slices.Clone(lo.FromPtr(quota.ScopeSelector).MatchExpressions)
	for _, scope := range quota.Scopes {
		rules = append(rules, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	return lo.EveryBy(rules, func(rule corev1.ScopedResourceSelectorRequirement) bool {
		switch class := pod.Spec.PriorityClassName; rule.ScopeName {
		case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
			return (pod.Spec.ActiveDeadlineSeconds != nil) == (rule.ScopeName == corev1.ResourceQuotaScopeTerminating)
		case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
			return (pod.Status.QOSClass == corev1.PodQOSBestEffort) == (rule.ScopeName == corev1.ResourceQuotaScopeBestEffort)
		case corev1.ResourceQuotaScopePriorityClass:
			matches := class != "" && (len(rule.Values) == 0 || slices.Contains(rule.Values, class))
			return matches == (rule.Operator == corev1.ScopeSelectorOpIn || rule.Operator == corev1.ScopeSelectorOpExists)
		}
		return false
	})
}
