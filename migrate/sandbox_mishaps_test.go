package migrate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// awkward holds the workloads that a migration by hand is known to hurt.
func awkward() (*snapshot.Snapshot, error) {
	c := fixtures.NewCluster("awkward")
	c.AddSystemGroup()
	// At its maximum, so that limits taken from it would have no room for the tainted nodes.
	c.AddGroup(fixtures.Group{Name: "web", Nodes: 6, Min: 3, Max: 6})
	c.AddDaemonSet(fixtures.Workload{Name: "agent"})
	c.AddDeployment(fixtures.Workload{Name: "zonal", Replicas: 6, CPU: "800m", ZoneSpread: corev1.DoNotSchedule})
	c.AddDeployment(fixtures.Workload{Name: "pinned", Replicas: 2, CPU: "400m", NodeSelector: map[string]string{"eks.amazonaws.com/nodegroup": "web"}})
	recreate := c.AddDeployment(fixtures.Workload{Name: "recreate", Replicas: 3, CPU: "400m"})
	recreate.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	c.AddStatefulSet(fixtures.Workload{Name: "apart", Replicas: 3, CPU: "300m", OnePerNode: true}, "")
	c.AddStatefulSet(fixtures.Workload{Name: "tolerant", Replicas: 2, NodeSelector: map[string]string{"eks.amazonaws.com/nodegroup": "web"},
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}, "")
	byHost := c.AddDeployment(fixtures.Workload{Name: "by-host", Replicas: 2, ZoneSpread: corev1.DoNotSchedule})
	byHost.Spec.Template.Spec.TopologySpreadConstraints[0].TopologyKey = corev1.LabelHostname
	return c.Snapshot()
}

func (r *rig) zonesOf(name string) map[string]int {
	return lo.CountValuesBy(r.pods(name), func(pod corev1.Pod) string { return r.nodeOf(pod).Labels[corev1.LabelTopologyZone] })
}

func (r *rig) podIDs(name string) []types.UID {
	return lo.Map(r.pods(name), func(pod corev1.Pod, _ int) types.UID { return pod.UID })
}

func (r *rig) assertEvenOverZones(when string) {
	r.t.Helper()
	if zones := r.zonesOf("zonal"); !slices.Equal(lo.Values(zones), []int{2, 2, 2}) {
		r.t.Errorf("%s the hard spread is %v", when, zones)
	}
}

// The watcher fails this for any pod evicted with no room waiting, for two replicas
// down at once, and for a restart that the plan did not announce.
func TestKnownMishapsAreAvoided(t *testing.T) {
	r := newRig(t, awkward, "waves: [{workloads: [Deployment/default/pinned, Deployment/default/zonal]}]\n")
	before, recreated := r.state(), r.podIDs("recreate")
	r.watched(r.asPlanned(), func() {
		r.apply(0, "--through", "shift-1")
		if r.onKarpenter("by-host") != 2 {
			t.Error("a hard spread that would count the tainted nodes has to go in the first wave")
		}
		if moved := r.onKarpenter("zonal"); moved != 6 {
			t.Errorf("a toleration alone moves nothing, and %d of 6 pods moved", moved)
		}
		r.assertEvenOverZones("after its shift")
		if !slices.Equal(r.podIDs("recreate"), recreated) {
			t.Error("a Recreate Deployment must not be shifted")
		}

		shifted, tainted := r.podIDs("zonal"), r.karpenterNodes()
		r.apply(0, "--through", "drain")
		if !slices.Equal(r.podIDs("zonal"), shifted) {
			t.Error("removing the pools' taint drifts their nodes, which must not restart the shifted pods")
		}
		if len(r.karpenterNodes()) <= len(tainted) || len(r.karpenterNodes()) <= 6 {
			t.Errorf("the drain should need more nodes than the group's maximum, and there are %d", len(r.karpenterNodes()))
		}

		r.ResetCalls()
		r.apply(0, "--through", "finalize")
		r.assertOrder("delete nodeclaims", "patch daemonsets")
	})
	r.assertMigrated()
	r.assertEvenOverZones("after finalize")
	if r.onKarpenter("pinned") != 2 {
		t.Error("a workload that selects its group's label should follow it to the pool")
	}
	if policy := r.kubectl("get", "nodepool", "web", "-o", "jsonpath={.spec.disruption.consolidationPolicy}"); policy != "WhenEmptyOrUnderutilized" {
		t.Errorf("the lasting consolidation policy is %q", policy)
	}

	// The group is nearly full and cannot grow, so the pods must pack as tightly as they did.
	// With consolidation on, Karpenter would move pods to the groups' nodes as they come back.
	r.ResetCalls()
	r.watched(watcher.Options{}, func() { r.rollback().says("the largest first") })
	r.assertRestored(before)
	r.assertEvenOverZones("after the rollback")
	r.assertOrder("patch nodepools", "UpdateNodegroupConfig")
}

// A rollout of this workload would wait for ever for a fourth zone.
func TestAWorkloadWithAPodInEveryZoneIsDrained(t *testing.T) {
	r := newRig(t, func() (*snapshot.Snapshot, error) {
		c := fixtures.NewCluster("zones")
		c.AddSystemGroup()
		c.AddGroup(fixtures.Group{Name: "web", Nodes: 3, Max: 6})
		apart := c.AddDeployment(fixtures.Workload{Name: "apart", Replicas: 3, OnePerNode: true}).Spec.Template.Spec.Affinity.PodAntiAffinity
		apart.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey = corev1.LabelTopologyZone
		return c.Snapshot()
	}, "")
	r.watched(r.asPlanned(), func() { r.apply(0, "--through", "drain") })
	if moved, zones := r.onKarpenter("apart"), r.zonesOf("apart"); moved != 3 || len(zones) != 3 {
		t.Errorf("%d of 3 pods moved, and their zones are %v", moved, zones)
	}
}

// assertOrder checks that the first write that matches first comes before any that matches then.
func (r *rig) assertOrder(first, then string) {
	r.t.Helper()
	at := func(text string) int {
		return slices.IndexFunc(r.Writes(), func(call sandbox.Call) bool { return strings.Contains(call.String(), text) })
	}
	if at(first) < 0 || at(then) < at(first) {
		r.t.Errorf("%q should come before %q, and they are writes %d and %d", first, then, at(first), at(then))
	}
}

func TestTheWatcherCatchesAMigrationByHand(t *testing.T) {
	r := newRig(t, small, "")
	violations := r.violations(watcher.Options{}, func() {
		r.kubectl("cordon", "-l", "eks.amazonaws.com/nodegroup=web")
		r.kubectl("drain", r.nodeOf(r.pods("mailer")[0]).Name, "--ignore-daemonsets", "--timeout=2m")
		must(autoscaling.NewFromConfig(r.AWS).UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: r.asgs()["web"].AutoScalingGroupName, MinSize: aws.Int32(0), MaxSize: aws.Int32(0), DesiredCapacity: aws.Int32(0),
		}))
		r.eventually("the group's nodes to go", func() bool { return len(r.nodes()) == 2 })
		// Pods go a moment after their node.
		r.eventually("their pods to go", func() bool {
			return !slices.ContainsFunc(r.pods("api"), func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })
		})
	})
	for _, check := range []watcher.Check{watcher.NodeNotEmpty, watcher.NoConsent, watcher.BelowBudget} {
		if !slices.ContainsFunc(violations, func(v watcher.Violation) bool { return v.Check == check }) {
			t.Errorf("the watcher missed %s, and saw %v", check, violations)
		}
	}
}
