package plan_test

import (
	"slices"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// beingTuned returns a generated cluster in the phase tune, its plan and the tuned pools.
func beingTuned(t *testing.T, seed uint64, nodes, pods, groups int, settings string) (*snapshot.Snapshot, *plan.Plan, []string) {
	s := must(fixtures.Large(seed, nodes, pods, groups))(t)
	finishRound(t, s, build(t, s, ""))
	p := must(optimized(t, s, settings, "sizes", "families").Plan())(t)
	names := lo.Map(p.Tuning.Pools, func(pool planfile.TunedPool, _ int) string { return pool.Name })
	for i, pool := range s.Kubernetes.NodePools {
		if slices.Contains(names, pool.Name) {
			s.Kubernetes.NodePools[i] = formOf(t, p, planfile.Tune, pool.Name).DeepCopy()
		}
	}
	return s, p, names
}

// Karpenter launches nothing for a pod that leaves the pool fewer types than its minValues.
func TestALaunchHasAsManyTypesAsItsPoolDemands(t *testing.T) {
	const least = 3
	launches := 0
	for seed := range uint64(4) {
		s, p, names := beingTuned(t, seed, 40, 500, 6, "pace: {batchNodes: 20}")
		for _, pool := range s.Kubernetes.NodePools {
			requirements := &pool.Spec.Template.Spec.Requirements
			*requirements = append(*requirements, karpv1.NodeSelectorRequirementWithMinValues{
				Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpExists, MinValues: new(least),
			})
		}
		for _, launch := range plan.NextBatch(p, *s, names, plan.BatchProgress{}).Launches {
			if launches++; len(launch.Types) < least || len(launch.Pods) == 0 {
				t.Errorf("seed %d: a node of pool %s for %d pods may be of %v", seed, launch.Pool, len(launch.Pods), launch.Types)
			}
		}
	}
	if launches == 0 {
		t.Error("no batch launches a node")
	}
}

// Such a pool gives each node the value that its first pods select.
func TestPodsThatSelectOtherValuesOfAnOpenLabelShareNoNewNode(t *testing.T) {
	const team = "example.com/team"
	launches := 0
	for seed := range uint64(2) {
		s, p, names := beingTuned(t, seed, 40, 500, 6, "pace: {batchNodes: 20}")
		for _, pool := range s.Kubernetes.NodePools {
			requirements := &pool.Spec.Template.Spec.Requirements
			*requirements = append(*requirements, karpv1.NodeSelectorRequirementWithMinValues{Key: team, Operator: corev1.NodeSelectorOpExists})
		}
		for _, node := range s.Kubernetes.Nodes {
			node.Labels = lo.Assign(node.Labels, map[string]string{team: node.Name})
		}
		for _, pod := range s.Kubernetes.Pods {
			if !workload.IsPerNode(pod) {
				pod.Spec.NodeSelector = lo.Assign(pod.Spec.NodeSelector, map[string]string{team: pod.Spec.NodeName})
			}
		}
		for _, launch := range plan.NextBatch(p, *s, names, plan.BatchProgress{}).Launches {
			teams := lo.UniqMap(launch.Pods, func(pod *corev1.Pod, _ int) string { return pod.Spec.NodeSelector[team] })
			if launches++; len(teams) != 1 {
				t.Errorf("seed %d: one node is to be of the teams %v", seed, teams)
			}
		}
	}
	if launches == 0 {
		t.Error("no batch launches a node")
	}
}
