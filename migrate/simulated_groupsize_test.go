package migrate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const shiftBig = "waves: [{workloads: [Deployment/default/big]}]\n"

func (s *simulated) setReplicas(namespace, deployment string, replicas int) {
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	must(s.Connect().Kube.AppsV1().Deployments(namespace).Patch(s.t.Context(), deployment, types.MergePatchType, patch, metav1.PatchOptions{}))
}

func (s *simulated) autoscalerRuns() bool {
	return slices.ContainsFunc(s.Snapshot().Kubernetes.Pods, func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, "cluster-autoscaler") })
}

// asSoleWriter runs the command, which must not resize a group beside Cluster Autoscaler.
// It returns the size of apps at the moment that the command brought the autoscaler back.
func (s *simulated) asSoleWriter(do command, onReturn func()) (size int32) {
	s.t.Helper()
	operator := s.Connect()
	operator.Before = func(write string) {
		if write == "UpdateAutoScalingGroup" && s.autoscalerRuns() {
			s.t.Error("a group was resized while Cluster Autoscaler ran")
		}
		if write == patchAutoscaler {
			size = int32(len(s.appsGroup().Nodes))
			onReturn()
		}
	}
	if err := s.runAs(operator, migrate.Options{}, do); err != nil {
		s.t.Fatal(err)
	}
	return size
}

func (s *simulated) scaleBig(replicas int) {
	s.setReplicas("default", "big", replicas)
	time.Sleep(2 * time.Minute)
}

func TestARollbackGrowsTheGroupsBeforeTheAutoscalerReturns(t *testing.T) {
	for _, c := range []struct {
		from, to string
		want     int32
	}{
		{plan.Finalize, "", 6},
		{plan.Finalize, plan.Coexist, 6},
		{plan.Cutover, "", 6},
		// The wave stays on Karpenter's nodes, and needs no room.
		{plan.Drain, "shift-1", 2},
	} {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			newScene(t, onePodPerNode(2), shiftBig).play(t, func(s *simulated) {
				s.run(through(c.from))
				s.scaleBig(6)
				if size := s.asSoleWriter(backTo(c.to), func() {}); size != c.want {
					s.t.Errorf("the group had %d nodes when Cluster Autoscaler returned, want %d", size, c.want)
				}
				s.settled()
			})
		})
	}
}

func TestPodsThatArriveDuringARollbackAreLeftToTheAutoscaler(t *testing.T) {
	newScene(t, onePodPerNode(2), shiftBig).play(t, func(s *simulated) {
		s.run(through(plan.Drain))
		s.scaleBig(4)
		s.asSoleWriter(backTo(""), func() { s.setReplicas("default", "big", 5) })
		if s.settled(); s.appsGroup().Desired < 5 {
			s.t.Errorf("the group has %d nodes for 5 pods", s.appsGroup().Desired)
		}
	})
}

// The pod that comes last has Cluster Autoscaler write its size. Were that stale, the watcher would see busy nodes go.
func TestARollbackBeforeCutoverLeavesTheSizeToTheAutoscaler(t *testing.T) {
	newScene(t, onePodPerNode(2), shiftBig).play(t, func(s *simulated) {
		s.run(through("shift-1"))
		s.scaleBig(6)
		s.asSoleWriter(backTo(""), func() {})
		s.scaleBig(7)
		s.settled()
	})
}

func TestARollbackGrowsAGroupThatTheAutoscalerDoesNotScale(t *testing.T) {
	undiscovered := onePodPerNode(2)
	asg := undiscovered.ASG("apps")
	asg.Tags = slices.DeleteFunc(asg.Tags, func(tag asgtypes.TagDescription) bool {
		return strings.HasPrefix(*tag.Key, "k8s.io/cluster-autoscaler/")
	})
	newScene(t, undiscovered, shiftBig).play(t, func(s *simulated) {
		s.run(through("shift-1"))
		s.scaleBig(5)
		s.run(backTo(""))
		if s.settled(); s.appsGroup().Desired != 5 {
			s.t.Errorf("the group has %d nodes for 5 pods", s.appsGroup().Desired)
		}
	})
}

func TestARollbackRestoresOnlyTheMinimumBesideAnAutoscalerThatIsBack(t *testing.T) {
	newScene(t, onePodPerNode(3), "strategy: cordon").play(t, func(s *simulated) {
		s.run(through(plan.Drain))
		s.setReplicas("kube-system", "cluster-autoscaler", 1)
		time.Sleep(time.Second)
		operator := s.Connect()
		operator.After = func(write string) {
			if group := s.appsGroup(); write == "UpdateAutoScalingGroup" && group.Desired != group.Min {
				s.t.Errorf("the size was set to %d, above the minimum of %d", group.Desired, group.Min)
			}
		}
		if err := s.runAs(operator, migrate.Options{}, backTo("")); err != nil {
			s.t.Fatal(err)
		}
		s.assertFacts(factsOf(s.start), s.settled())
	})
}
