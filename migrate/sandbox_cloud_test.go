package migrate_test

import (
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// behindABalancer has a group with a lifecycle hook, two nodes that serve a Local Service, and one that is empty.
func behindABalancer() (*snapshot.Snapshot, error) {
	c := fixtures.NewCluster("edge")
	c.AddSystemGroup(slowRemoval)
	c.AddGroup(fixtures.Group{Name: "web", Nodes: 3, Min: 1, Max: 9, Zones: []string{"us-east-1a"}})
	c.AddPDB(c.AddDeployment(fixtures.Workload{Name: "edge", Replicas: 2, CPU: "1200m"}), "edge", 1)
	addBalancer(c, "edge", corev1.ServiceExternalTrafficPolicyLocal)
	addHook(c, "web")
	return c.Snapshot()
}

func TestTheAutoscalerAndALoadBalancerAreRespected(t *testing.T) {
	r := newRig(t, behindABalancer, byCordon)
	r.write("config.yaml", byCordon+"pace: {soak: 1s, timeout: 5m, loadBalancerDelay: "+sandbox.Deregistration.String()+"}\n")
	r.expect(0, "plan", "--cluster", r.Cluster, "-c", "config.yaml", "-o", planFile)
	before := r.state()
	// The watcher's times are those at which it hears of a change, so it allows for a slow watch.
	r.watched(watcher.Options{Deregistration: sandbox.Deregistration / 2}, func() {
		r.apply(0, "--through", "coexist")
		r.SetScaleDownAfter(time.Second)
		r.eventually("a scale-down", func() bool {
			return slices.ContainsFunc(r.nodes(), func(node corev1.Node) bool { return hasDeletionTaint(&node) && node.Spec.Unschedulable })
		})
		r.SetScaleDownAfter(time.Hour)
		r.apply(0, "--through", "cutover")
		for _, node := range r.nodes() {
			if node.Spec.Unschedulable || hasDeletionTaint(&node) {
				t.Errorf("cutover left node %s with %s", node.Name, asJSON(node.Spec))
			}
		}
		r.apply(0, "--through", "drain")
		if !slices.ContainsFunc(r.Calls(), func(call sandbox.Call) bool { return call.Action == "DescribeTargetHealth" }) {
			t.Error("the drain should go by target health")
		}

		r.kubectl("scale", "deployment/edge", "--replicas=4")
		r.kubectl("rollout", "status", "deployment/edge")
		// As with the first release's policies.
		r.AllowAWS(lo.Without(shippedActions(t, "iam-read.json", "iam-apply.json"), readTargetGroups, "elasticloadbalancing:DescribeTargetHealth")...)
		r.rollback().says("growing group web to 4 nodes", "pace.loadBalancerDelay")
		r.kubectl("scale", "deployment/edge", "--replicas=2")
	})
	r.eventually("two pods", func() bool { return len(r.pods("edge")) == 2 })
	r.assertRestored(before)
}
