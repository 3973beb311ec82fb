package migrate_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func TestTheSuccessorOfAMovedGroupBelongsToItsRound(t *testing.T) {
	const named = `groups: {"web-*": {name: web}}` + "\n"
	c := everyStep()
	// A simulation cannot create a group, so the successor is there from the start, and waits.
	for _, name := range []string{"web-1", "web-2"} {
		c.AddGroup(fixtures.Group{Name: name, Nodes: 1, Zones: []string{"us-east-1a"}, Taints: []corev1.Taint{{Key: "web", Effect: corev1.TaintEffectNoSchedule}}})
	}
	newScene(t, c, named+"only: [web-1]").play(t, func(s *simulated) {
		s.run(through(plan.Retire))
		pool := asJSON(s.livePool("web").Spec)

		s.replanWith(named + "only: [own]")
		s.run(through(plan.Finalize))
		s.run(backTo(""))

		s.replanWith(named + "only: [web-2]")
		s.assertLeft(plan.Cutover, plan.Drain, plan.Retire)
		s.run(through(plan.Retire))
		if now := asJSON(s.livePool("web").Spec); now != pool || factsOf(s.settled())["group web-2"] != "" {
			s.t.Errorf("the successor should be deleted and the pool as it was, and that is now %s", now)
		}
	})
}

func TestALaterRoundCordonsNoNodeOfKarpentersHome(t *testing.T) {
	c, zone := fixtures.NewCluster("home"), []string{"us-east-1a"}
	c.AddGroup(fixtures.Group{Name: "home", Nodes: 3, Min: 2, Max: 5, Zones: zone})
	c.AddGroup(fixtures.Group{Name: "jobs", Nodes: 1, Zones: zone, Taints: []corev1.Taint{{Key: "jobs", Effect: corev1.TaintEffectNoSchedule}}})
	c.AddKarpenter("home")
	c.AddAutoscaler("home")
	newScene(t, c, "only: [home]").play(t, func(s *simulated) {
		s.run(through(plan.Retire))
		must(eks.NewFromConfig(s.Connect().AWS).UpdateNodegroupConfig(t.Context(), &eks.UpdateNodegroupConfigInput{
			ClusterName: new("home"), NodegroupName: new("home"), ScalingConfig: &ekstypes.NodegroupScalingConfig{DesiredSize: new(int32(3))},
		}))
		time.Sleep(5 * time.Minute)
		s.replanWith("")
		s.run(through(plan.Retire))
		home := lo.Filter(s.settled().Kubernetes.Nodes, func(node *corev1.Node, _ int) bool { return node.Labels["eks.amazonaws.com/nodegroup"] == "home" })
		if len(home) != 3 || slices.ContainsFunc(home, func(node *corev1.Node) bool { return node.Spec.Unschedulable }) {
			s.t.Errorf("all 3 nodes of the home should take pods, and they are %s", asJSON(lo.Map(home, func(node *corev1.Node, _ int) any { return node.Spec })))
		}
	})
}

func TestARollbackKeepsALaterTuningOfAnEarlierPool(t *testing.T) {
	c := everyStep()
	// The simulation launches only types that it has seen.
	c.AddGroup(fixtures.Group{Name: "large", Nodes: 1, InstanceTypes: []string{"m6i.xlarge"}, Taints: []corev1.Taint{{Key: "large", Effect: corev1.TaintEffectNoSchedule}}})
	newScene(t, c, "only: [managed]").play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		s.replanWith("")
		s.run(through(plan.Finalize))
		s.replanWith(otherTypes)
		s.run(through(plan.Finalize))
		s.run(backTo(""))
		if spec := s.livePool("managed").Spec; !strings.Contains(asJSON(spec), "m6i.xlarge") || spec.Disruption.ConsolidationPolicy != "WhenEmpty" {
			s.t.Errorf("the pool should keep its new type, and consolidate only empty nodes again; it is %s", asJSON(spec))
		}
	})
}

func TestTakingOffTheMigrationTaintIsNoDrift(t *testing.T) {
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		for _, proposal := range s.proposalsOf(through(plan.Finalize)) {
			if proposal.Drifts > 0 {
				s.t.Errorf("%s asks to drift %d nodes", proposal.Phase, proposal.Drifts)
			}
		}
	})
}
