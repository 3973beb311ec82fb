package capacity

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func ownLabels(p *plan.Plan) labels.Set {
	return labels.Merge(p.Settings.PlaceholderLabels, labels.Set{plan.ManagedByLabel: plan.ManagedBy})
}

// idlePod returns a pod that does nothing, and passes the restricted Pod Security Standard.
func (c *Reserver) idlePod(label string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: plan.Namespace,
			Labels:    labels.Merge(ownLabels(c.run.Plan), labels.Set{cluster.PlaceholderLabel: label}),
		},
		Spec: corev1.PodSpec{
			AutomountServiceAccountToken:  ptr.To(false),
			EnableServiceLinks:            ptr.To(false),
			TerminationGracePeriodSeconds: ptr.To[int64](0),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: ptr.To(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "pause", Image: c.run.Plan.Settings.Pace.PlaceholderImage,
				Resources: requirementsOf(&corev1.Pod{}),
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: ptr.To(false), ReadOnlyRootFilesystem: ptr.To(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

// withLimits adds the limits that admission policies ask for, and reserves no more than the requests.
func withLimits(requests corev1.ResourceList) corev1.ResourceRequirements {
	// A request that is left out would default to its limit.
	cpu, memory := *requests.Cpu(), *requests.Memory()
	requests[corev1.ResourceCPU], requests[corev1.ResourceMemory] = cpu, memory

	// GPUs, huge pages and the like are refused without an equal limit.
	limits := requests.DeepCopy()
	// With an equal one the pod would be Guaranteed, and a static CPU manager would take whole cores from other pods for it.
	moreCPU := resource.MustParse("100m")
	moreCPU.Add(cpu)
	limits[corev1.ResourceCPU] = moreCPU
	// The container runtime needs some memory to start anything.
	if least := resource.MustParse("64Mi"); memory.Cmp(least) < 0 {
		limits[corev1.ResourceMemory] = least
	}
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}
}
