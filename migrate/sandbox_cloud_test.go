package migrate_test

import (
	"slices"
	"testing"
	"time"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// The watcher's times are those at which it hears of a change, so it allows for a slow watch.
var behindSandboxBalancers = watcher.Options{Deregistration: sandbox.Deregistration / 2}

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

// isTarget reports whether a load balancer has the instance, even if it is draining it.
func (r *rig) isTarget(instance string) bool {
	api := elb.NewFromConfig(r.AWS)
	return slices.ContainsFunc(must(api.DescribeTargetGroups(r.t.Context(), &elb.DescribeTargetGroupsInput{})).TargetGroups, func(g elbtypes.TargetGroup) bool {
		health := must(api.DescribeTargetHealth(r.t.Context(), &elb.DescribeTargetHealthInput{TargetGroupArn: g.TargetGroupArn}))
		return slices.ContainsFunc(health.TargetHealthDescriptions, func(d elbtypes.TargetHealthDescription) bool { return *d.Target.Id == instance })
	})
}

func TestTheAutoscalerAndALoadBalancerAreRespected(t *testing.T) {
	r := newRig(t, behindABalancer, byCordon)
	before := r.state()
	if node := r.nodeOf(r.pods("edge")[0]); !r.isTarget(nodegroup.InstanceID(node)) {
		t.Fatalf("node %s should be a target", node.Name)
	}
	r.OnWrite(func(call sandbox.Call) bool {
		if call.Action == "TerminateInstanceInAutoScalingGroup" && r.isTarget(call.Name) {
			t.Errorf("instance %s was terminated while it was a target", call.Name)
		}
		if (call.Action == "UpdateAutoScalingGroup" || call.Action == "UpdateNodegroupConfig") && len(r.pods("cluster-autoscaler")) > 0 {
			t.Errorf("group %s was resized while Cluster Autoscaler ran", call.Name)
		}
		return true
	}, nil)
	r.watched(behindSandboxBalancers, func() {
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

		r.kubectl("scale", "deployment/edge", "--replicas=4")
		r.kubectl("rollout", "status", "deployment/edge")
		r.rollback().says("growing group web to 4 nodes")
		r.kubectl("scale", "deployment/edge", "--replicas=2")
	})
	r.eventually("two pods", func() bool { return len(r.pods("edge")) == 2 })
	r.assertRestored(before)
}
