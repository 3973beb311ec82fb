package run

import (
	"fmt"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Unhealthy is the obstacle of a workload with fewer ready pods than it should have.
func Unhealthy(w *workload.Workload, ready, wanted int32) Obstacle {
	obstacle := Obstacle{
		What:   fmt.Sprintf("%s has %d of %d pods ready", w.Ref, ready, wanted),
		Fix:    "fix the workload, or scale it down to what is ready",
		Weight: int(wanted - ready),
	}
	Blame(&obstacle, w)
	return obstacle
}

// Blame names a pod that is not ready in the obstacle, or what refuses new ones, and allows for pods that are shutting down.
func Blame(obstacle *Obstacle, w *workload.Workload) {
	named := false
	for _, pod := range w.Pods {
		switch {
		case pod.DeletionTimestamp != nil && pod.DeletionTimestamp.After(obstacle.Until):
			obstacle.Until = pod.DeletionTimestamp.Time
		case pod.DeletionTimestamp == nil && !workload.IsReady(pod) && !named:
			obstacle.What += fmt.Sprintf("; pod %s %s", cluster.PodName(pod), cluster.Trouble(pod))
			named = true
		}
	}
	if message := replicaFailure(w); message != "" {
		obstacle.blameRefusal(w.Ref.Namespace, message)
	} else if len(w.Pods) < int(w.Replicas) {
		obstacle.short = &w.Ref
	}
}
