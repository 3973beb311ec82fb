package step

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/balancer"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// restoreZones follows the drain. It passes over pods with a volume, which keeps them in its zone, and those
// behind a Local Service, whose node would fail requests once they had gone.
func restoreZones(ctx context.Context, r *run.Run) error {
	view, err := r.Cluster.View(ctx)
	if err != nil || r.Gates.Closed() {
		return err
	}
	balancers := balancer.New(r)
	if err := balancers.Refresh(ctx, view); err != nil {
		return err
	}
	stays := func(pod *corev1.Pod) bool {
		return cluster.HasVolumeClaim(pod) || len(balancers.Fellows(view, pod)) > 0
	}
	return rollout.RestoreZones(ctx, r, lo.FilterMap(r.Plan.Workloads, func(planned plan.Workload, _ int) (workload.Ref, bool) {
		w := view.Workloads.Get(planned.Ref)
		return planned.Ref, w != nil && slices.Contains(planned.RestartsIn, plan.Drain) && !slices.ContainsFunc(w.Pods, stays) && !slices.ContainsFunc(w.Pods, w.UpgradesOnEviction)
	}))
}
