package rollout

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func TestAnUnfinishedRolloutSaysWhatIsLeft(t *testing.T) {
	ready := &corev1.Pod{Status: corev1.PodStatus{
		Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}}
	for pods, says := range map[int]string{1: "1 of 2 new pods are ready", 2: "the old ones have yet to go"} {
		w := &workload.Workload{
			Ref: workload.Ref{Kind: workload.Deployment, Name: "web"}, Replicas: 2, Pods: slices.Repeat([]*corev1.Pod{ready}, pods),
			Object: &appsv1.Deployment{Status: appsv1.DeploymentStatus{Replicas: 3, UpdatedReplicas: 2}},
		}
		if left := unfinished(w, Change{}); len(left) != 1 || !strings.Contains(left[0].What, says) {
			t.Errorf("with %d new pods it waits for %v, want one that says %q", pods, left, says)
		}
	}
}
