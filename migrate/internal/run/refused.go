package run

import (
	"context"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// A pod that a quota or an admission policy refuses never exists, so only its controller can say why it is missing.

func (o *Obstacle) blameRefusal(namespace, message string) {
	o.What += "; the API server refuses its new pods: " + message
	o.Fix = "fix the workload, or the admission policy that refuses it"
	if quota, named := RefusingQuota(namespace, message); named && strings.Contains(message, "exceeded quota") {
		o.Fix = "raise that ResourceQuota with " + Kubectl(quota, "edit") + ", or free some of it"
	}
}

// replicaFailure returns why a Deployment cannot create pods, or "".
func replicaFailure(w *workload.Workload) string {
	if deployment, ok := w.Object.(*appsv1.Deployment); ok {
		for _, condition := range deployment.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue && condition.Reason == failedCreate {
				return condition.Message
			}
		}
	}
	return ""
}

const (
	failedCreate = "FailedCreate"
	// eventsLast is how long before a wait last got further an event may still explain it.
	eventsLast = 5 * time.Minute
)

// lastFailedCreate is replicaFailure for the controllers that report only in events.
func (r *Run) lastFailedCreate(ctx context.Context, ref workload.Ref, since time.Time) (message string) {
	events, err := cluster.Once(ctx, func(ctx context.Context) (*corev1.EventList, error) {
		return r.Cluster.Kube.CoreV1().Events(ref.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=" + failedCreate})
	})
	if err != nil {
		return "" // The obstacle only says less.
	}
	for _, event := range events.Items {
		if about := event.InvolvedObject; event.Reason == failedCreate && about.Kind == ref.Kind && about.Name == ref.Name && event.LastTimestamp.After(since) {
			message, since = event.Message, event.LastTimestamp.Time
		}
	}
	return message
}
