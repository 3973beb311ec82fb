package migrate_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const (
	deletionTaint   = "ToBeDeletedByClusterAutoscaler"
	patchAutoscaler = "patch deployments/kube-system/cluster-autoscaler"
)

// onePodPerNode has a group, apps, whose two pods each fill a node. Its other nodes are empty.
func onePodPerNode(nodes int32, autoscalerFlags ...string) *fixtures.Cluster {
	c := fixtures.NewCluster("scaled")
	c.AddSystemGroup(autoscalerFlags...)
	c.AddGroup(fixtures.Group{Name: "apps", SelfManaged: true, Nodes: nodes, Min: 1, Max: 12, Zones: []string{"us-east-1a"}})
	c.AddDeployment(fixtures.Workload{Name: "big", Replicas: 2, CPU: "1200m"})
	return c
}

func (s *simulated) appsGroup() *nodegroup.Group {
	now := s.Snapshot()
	group, _ := lo.Find(nodegroup.Resolve(&now.AWS, now.Kubernetes.Nodes), func(g *nodegroup.Group) bool { return strings.Contains(g.Name, "apps") })
	return group
}

func hasDeletionTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == deletionTaint })
}

// slowRemoval keeps a node tainted for long enough that a cutover falls in between.
const slowRemoval = "--node-delete-delay-after-taint=1h"

// awaitScaleDown returns the one node that Cluster Autoscaler has begun to remove.
func (s *simulated) awaitScaleDown() *corev1.Node {
	s.t.Helper()
	time.Sleep(11 * time.Minute)
	going := lo.Filter(s.appsGroup().Nodes, func(node *corev1.Node, _ int) bool { return hasDeletionTaint(node) })
	if len(going) != 1 {
		s.t.Fatalf("Cluster Autoscaler is removing %d nodes, not 1", len(going))
	}
	return going[0]
}

func (s *simulated) nodeNamed(name string) *corev1.Node {
	return must(s.Connect().Kube.CoreV1().Nodes().Get(s.t.Context(), name, metav1.GetOptions{}))
}

func TestCutoverLiftsTheCordonOfAScaleDown(t *testing.T) {
	newScene(t, onePodPerNode(3, slowRemoval), "strategy: cordon").play(t, func(s *simulated) {
		s.run(through(plan.Coexist))
		going := s.awaitScaleDown()
		if !going.Spec.Unschedulable {
			s.t.Fatal("Cluster Autoscaler should cordon the node that it removes")
		}
		s.run(through(plan.Cutover))
		if node := s.nodeNamed(going.Name); node.Spec.Unschedulable || hasDeletionTaint(node) {
			s.t.Errorf("cutover left the node with %s", asJSON(node.Spec))
		}
		s.run(backTo(""))
		s.assertAsItBegan()
	})
}

func TestCutoverKeepsSomeoneElsesCordon(t *testing.T) {
	for _, flag := range []string{"--cordon-node-before-terminating=true", "--cordon-node-before-terminating=false"} {
		t.Run(flag, func(t *testing.T) {
			newScene(t, onePodPerNode(3, slowRemoval, flag), "strategy: cordon").play(t, func(s *simulated) {
				s.run(through(plan.Coexist))
				for _, node := range s.appsGroup().Nodes {
					node = node.DeepCopy()
					node.Spec.Unschedulable = true
					node.ManagedFields = []metav1.ManagedFieldsEntry{
						{Manager: "cluster-autoscaler", FieldsV1: &metav1.FieldsV1{Raw: []byte(`{"f:spec":{"f:taints":{}}}`)}},
						{Manager: "kubectl", FieldsV1: &metav1.FieldsV1{Raw: []byte(`{"f:spec":{"f:unschedulable":{}}}`)}},
					}
					must(s.Connect().Kube.CoreV1().Nodes().Update(s.t.Context(), node, metav1.UpdateOptions{}))
				}
				going := s.awaitScaleDown()
				s.run(through(plan.Cutover))
				if node := s.nodeNamed(going.Name); !node.Spec.Unschedulable || hasDeletionTaint(node) || !s.said("kubectl uncordon "+node.Name) {
					s.t.Errorf("the taint should go, and the cordon stay and be named: %s", asJSON(node.Spec))
				}
			})
		})
	}
}

func TestCutoverLeavesANodeThatIsBeingTerminated(t *testing.T) {
	newScene(t, onePodPerNode(3, slowRemoval), "strategy: cordon").play(t, func(s *simulated) {
		s.run(through(plan.Coexist))
		going, operator := s.awaitScaleDown(), s.Connect()
		terminate := func() {
			must(autoscaling.NewFromConfig(s.Connect().AWS).TerminateInstanceInAutoScalingGroup(s.t.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
				InstanceId: aws.String(nodegroup.InstanceID(going)), ShouldDecrementDesiredCapacity: aws.Bool(true),
			}))
		}
		const grace = 5 * time.Second
		operator.After = func(write string) {
			if write == patchAutoscaler {
				// The last request of a pod that is about to be killed.
				time.AfterFunc(grace-100*time.Millisecond, terminate)
			}
		}
		if err := s.runAs(operator, migrate.Options{}, through(plan.Cutover)); err != nil {
			s.t.Fatal(err)
		}
		if node := s.nodeNamed(going.Name); !node.Spec.Unschedulable || !hasDeletionTaint(node) {
			s.t.Errorf("pods could land on a node that is going: %s", asJSON(node.Spec))
		}
	})
}
