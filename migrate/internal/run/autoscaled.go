package run

import (
	"slices"
	"strings"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Autoscaled reports whether Cluster Autoscaler may scale the group now. Its desired size is then not ours
// to set: the autoscaler would write the size that it has cached over ours, and AWS would terminate busy nodes.
func Autoscaled(view *cluster.View, group groups.State) bool {
	ca, err := autoscaler.Find(view.Deployments, nil)
	if ca == nil {
		return err != nil
	}
	w := view.Workloads.Get(workload.Ref{Kind: workload.Deployment, Namespace: ca.Namespace, Name: ca.Name})
	if w == nil || ca.Replicas == 0 && len(w.Pods) == 0 {
		return false
	}
	deployment, _ := w.Object.(*appsv1.Deployment)
	// A pod of an earlier template may scale other groups than this one names.
	if deployment == nil || deployment.Status.ObservedGeneration < deployment.Generation ||
		int(deployment.Status.UpdatedReplicas) < len(w.Pods) {
		return true
	}
	// A variable from a ConfigMap or a Secret may name any group.
	if slices.ContainsFunc(ca.Flags, func(flag string) bool { return strings.HasPrefix(flag, "--nodes=") && strings.Contains(flag, "$") }) {
		return true
	}
	return ca.Manages(&asgtypes.AutoScalingGroup{AutoScalingGroupName: &group.ASG, Tags: group.Tags})
}
