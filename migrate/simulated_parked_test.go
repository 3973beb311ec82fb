package migrate_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func allowing(pdb, disruptions string) func(*simulated) {
	return func(s *simulated) {
		s.allowDisruptions(pdb, disruptions)
		time.Sleep(time.Minute)
	}
}

func TestANodeThatStaysReturnsToItsLoadBalancers(t *testing.T) {
	sc, edge, api := behindBalancers(t, corev1.ServiceExternalTrafficPolicyCluster)
	var parked *simulation.Moment
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		allowing("api", "0")(s)
		s.failedWith(s.runAs(s.behind(edge, 1), migrate.Options{}, backTo("")), "but for 1 workload", "PDB default/api allows no disruption")
		time.Sleep(simulation.Deregistration)
		for _, node := range s.nodesOfPods("api-") {
			if state := s.Targets(api)[node]; state != elbtypes.TargetHealthStateEnumHealthy {
				s.t.Errorf("node %s stays, as a target that is %q", node, state)
			}
		}
		if onPools := s.onPools(); !slices.Equal(onPools, []string{"api"}) {
			s.t.Errorf("%v are on the pools, and edge could have moved", onPools)
		}
		allowing("api", "1")(s)
		parked = s.Save()
	})
	if t.Failed() {
		return
	}
	sc.playFrom(t, parked, func(s *simulated) {
		s.mustRunAs(s.behind(api, 1), migrate.Options{}, backTo(""))
		s.assertAsItBegan()
	})
	// Going forward again, no node is left cordoned, or kept from Karpenter.
	sc.playFrom(t, parked, func(s *simulated) {
		s.mustRunAs(s.behind(api, 1), migrate.Options{}, through(plan.Retire))
		s.assertRetired()
	})
}

func TestALocalPodThatStaysIsNeverCutOff(t *testing.T) {
	sc, _, api := behindBalancers(t, corev1.ServiceExternalTrafficPolicyLocal)
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		c := mishap{
			happen: allowing("api", "0"), mend: allowing("api", "1"),
			stuck: []string{"api", "edge"}, says: []string{"which would cut off pod default/api-", "To free it: free Deployment/default/api"},
		}
		c.rollBack(s)
		if s.healthyTargets(api) != 2 || s.said("is draining node") || s.said("is still a target") {
			s.t.Errorf("a node was excluded, and the targets are %v", s.Targets(api))
		}
		c.free(s, backTo(""))
		s.assertAsItBegan()
	})
}

func TestANodeThatFinalizeKeepsIsHandedBackToKarpenter(t *testing.T) {
	c := troubled()
	addBalancer(c, "web", corev1.ServiceExternalTrafficPolicyCluster)
	newScene(t, c, troubledWave).play(t, func(s *simulated) {
		kept := func() int {
			return lo.CountBy(s.Snapshot().Kubernetes.Nodes, func(node *corev1.Node) bool { return lo.HasKey(node.Annotations, karpv1.DoNotDisruptAnnotationKey) })
		}
		s.run(through(plan.Drain))
		mishap{happen: func(s *simulated) { s.shipBadRelease("api"); pausing("web")(s) }, stuck: []string{"api"}, patched: []string{"web"}}.finalize(s)
		if kept() == 0 {
			s.t.Fatal("Karpenter could remove the node, once it is empty, while it is a target")
		}
		if s.run(backTo(plan.Drain)); kept() > 0 {
			s.t.Error("the rollback left do-not-disrupt on a node")
		}
	})
}

// outgrown takes a workload whose pods each fill a node through the phase, and doubles it.
func outgrown(s *simulated, phase string) {
	s.run(through(phase))
	s.patchDeployment("big", `{"spec":{"replicas":4}}`)
}

func TestARollbackWaitsForClusterAutoscalerToGrowAGroup(t *testing.T) {
	sc := newScene(t, onePodPerNode(2), "waves: [{workloads: [Deployment/default/big]}]\n")
	t.Run("it is slow", func(t *testing.T) {
		sc.play(t, func(s *simulated) {
			outgrown(s, "shift-1")
			// As long as it backs off after a launch that failed.
			defer time.AfterFunc(5*time.Minute, s.sicken("cluster-autoscaler", anyPod)).Stop()
			if s.run(backTo("")); s.said("keeps its patch") {
				s.t.Error("the workload was given up while its group could grow")
			}
			s.assertNoTrace()
		})
	})
	t.Run("it is down", func(t *testing.T) {
		sc.play(t, func(s *simulated) {
			outgrown(s, "shift-1")
			fix := s.sicken("cluster-autoscaler", anyPod)
			s.failedWith(s.runAs(s.Connect(), migrate.Options{}, backTo("")),
				"Cluster Autoscaler has not grown group apps, which has 2 nodes and may have 12", "kubectl logs deployment/cluster-autoscaler -n kube-system")
			fix()
			s.run(backTo(""))
			s.assertNoTrace()
		})
	})
}

func TestAGroupAtItsMaximumIsNamedWithTheCommandThatRaisesIt(t *testing.T) {
	for name, selfManaged := range map[string]bool{"managed": false, "self-managed": true} {
		t.Run(name, func(t *testing.T) {
			c := fullGroups(0)
			c.AddGroup(fixtures.Group{Name: "apps", SelfManaged: selfManaged, Nodes: 2, Max: 2, Zones: []string{"us-east-1a"}})
			c.AddDeployment(fixtures.Workload{Name: "big", Replicas: 2, CPU: "1200m"})
			newScene(t, c, byCordon).play(t, func(s *simulated) {
				outgrown(s, plan.Finalize)
				left, _ := s.promptly(backTo(""))
				if len(left) != 1 || len(left[0].Nodes) != 2 || !strings.Contains(left[0].Cause, "group apps is at its maximum of 2") {
					s.t.Fatalf("it should keep two nodes for want of room, and left %v", left)
				}
				mishap{}.free(s, backTo(""))
				s.assertNoTrace()
			})
		})
	}
}
