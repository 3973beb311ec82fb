package run

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func TestAWaitNamesWhatRefusesAWorkloadsPods(t *testing.T) {
	event := func(set, message string, age time.Duration) *corev1.Event {
		return &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: set}, InvolvedObject: corev1.ObjectReference{Kind: "StatefulSet", Name: set},
			Reason: "FailedCreate", Message: message, LastTimestamp: metav1.NewTime(time.Now().Add(-age)),
		}
	}
	r := &Run{Cluster: &cluster.Cluster{Kube: fake.NewClientset(event("db", "denied by a webhook", time.Minute), event("old", "denied long ago", time.Hour))}}
	set := func(name string) *workload.Workload {
		return &workload.Workload{Ref: workload.Ref{Kind: workload.StatefulSet, Namespace: "shop", Name: name}, Replicas: 2}
	}
	deployment := &workload.Workload{Replicas: 2, Object: &appsv1.Deployment{Status: appsv1.DeploymentStatus{Conditions: []appsv1.DeploymentCondition{{
		Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate", Message: "exceeded quota: team",
	}}}}}
	for w, want := range map[*workload.Workload]string{
		deployment: "exceeded quota: team\n    To go on: raise that ResourceQuota",
		set("db"):  "denied by a webhook\n    To go on: fix the workload, or the admission policy",
		set("old"): "pods ready\n    To go on: fix the workload, or scale",
	} {
		if err := r.giveUp(t.Context(), "pods", 10*time.Minute, []Obstacle{Unhealthy(w, 0, 2)}); !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}
