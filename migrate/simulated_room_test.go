package migrate_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// nearlyFull has a group at its maximum whose pods fit only if the large ones get a node each.
func nearlyFull() *fixtures.Cluster {
	c := fixtures.NewCluster("full")
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: "web", Nodes: 4, Max: 4, Zones: []string{"us-east-1a"}})
	c.AddStatefulSet(fixtures.Workload{Name: "large", Replicas: 2, CPU: "1500m"}, "")
	c.AddStatefulSet(fixtures.Workload{Name: "small", Replicas: 6, CPU: "450m"}, "")
	return c
}

func (s *simulated) scale(statefulSet, replicas string) {
	patch := []byte(`{"spec":{"replicas":` + replicas + `}}`)
	sets := s.Connect().Kube.AppsV1().StatefulSets("default")
	must(sets.Patch(s.t.Context(), statefulSet, types.MergePatchType, patch, metav1.PatchOptions{}))
}

func TestPodsFitAgainInAGroupAtItsMaximum(t *testing.T) {
	// Pods that start later run on later nodes, and so are drained later.
	replicas := map[string]string{"large": "2", "small": "6"}
	for _, order := range [][]string{{"large", "small"}, {"small", "large"}} {
		for _, batch := range []int{1, 5} {
			t.Run(fmt.Sprintf("%s first, in batches of %d", order[0], batch), func(t *testing.T) {
				sc := newScene(t, nearlyFull(), "")
				sc.plan.Settings.Pace.BatchNodes = batch
				sc.play(t, func(s *simulated) {
					s.run(through(plan.Finalize))
					s.scale("large", "0")
					s.scale("small", "0")
					time.Sleep(time.Hour)
					for _, name := range order {
						s.scale(name, replicas[name])
						time.Sleep(time.Minute)
					}
					s.run(backTo(""))
					s.assertAsItBegan()
				})
			})
		}
	}
}

func TestAResumedRollbackKeepsRoomForThePodItHadEvicted(t *testing.T) {
	sc := newScene(t, nearlyFull(), "")
	var points []interruption
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		points = slices.DeleteFunc(s.interruptions(backTo("")), func(p interruption) bool { return !strings.Contains(p.name, "eviction") })
	})
	sc.sweep(t, points, recoveries{"rollback": rollAllTheWayBack})
}

func TestARollbackSaysAtOnceThatAGroupIsTooSmall(t *testing.T) {
	newScene(t, nearlyFull(), "").play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		s.scale("large", "4")
		time.Sleep(time.Minute)
		s.failedWith(s.runAs(s.Connect(), migrate.Options{Timeout: time.Minute}, backTo("")), "raise the maximum size")
		said := strings.Join(s.events, "\n")
		if _, later, warned := strings.Cut(said, "raise the maximum size of web now"); !warned || !strings.Contains(later, "draining") {
			s.t.Error("the warning should come before the drain")
		}
		s.setMaximum(*s.start.AWS.AutoScalingGroups[1].AutoScalingGroupName, 8)
		s.run(backTo(""))
		s.settled()
	})
}

func TestRoomBookedAheadGivesWayToANewPod(t *testing.T) {
	sc := newScene(t, nearlyFull(), "")
	sc.plan.Settings.Pace.BatchNodes = 1
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		const booked = 8
		operator, placeholders := s.Connect(), 0
		operator.After = func(write string) {
			if strings.HasPrefix(write, "create pods/karpenter-migrate/") {
				if placeholders++; placeholders == booked {
					s.scale("small", "7")
				}
			}
		}
		s.failedWith(s.runAs(operator, migrate.Options{Timeout: 2 * time.Minute}, backTo("")), "raise the maximum size")
		// The rollback stops for want of one pod's room, but it is a placeholder that goes without.
		if !s.said("giving up the room reserved") || s.said("large-0 is Pending") || s.said("large-1 is Pending") {
			s.t.Error("the new pod should get booked room, and not that of an evicted pod")
		}
		s.settled()
	})
}

func TestRoomIsNotAwaitedForAPodThatHasGone(t *testing.T) {
	newScene(t, nearlyFull(), "").play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		s.scale("large", "3")
		time.Sleep(time.Minute)
		// While the rollback waits for room that the group cannot give, the operator takes away the pods that lack it.
		defer time.AfterFunc(2*time.Minute, func() { s.scale("small", "0") }).Stop()
		s.run(backTo(""))
		s.settled()
	})
}

// slowKube takes ten seconds to delete a pod.
type (
	slowKube struct{ *fake.Clientset }
	slowCore struct{ typedcorev1.CoreV1Interface }
	slowPods struct{ typedcorev1.PodInterface }
)

func (k slowKube) CoreV1() typedcorev1.CoreV1Interface { return slowCore{k.Clientset.CoreV1()} }

func (c slowCore) Pods(namespace string) typedcorev1.PodInterface {
	return slowPods{c.CoreV1Interface.Pods(namespace)}
}

func (p slowPods) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	time.Sleep(10 * time.Second)
	return p.PodInterface.Delete(ctx, name, options)
}

// A large cluster has thousands of bookings. Here a few take as long to delete.
func TestAStoppedRollbackFreesAllTheRoomItBooked(t *testing.T) {
	newScene(t, nearlyFull(), "").play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		const booked = 8
		ctx, interrupt := context.WithCancel(s.t.Context())
		operator, placeholders := s.Connect(), 0
		operator.After = func(write string) {
			if strings.HasPrefix(write, "create pods/karpenter-migrate/") {
				if placeholders++; placeholders == booked {
					interrupt()
				}
			}
		}
		operator.Kube = slowKube{operator.Kube.(*fake.Clientset)}
		if s.runAs(operator, migrate.Options{}, func(_ *simulated, m *migrate.Migration) error { return m.Rollback(ctx, "") }) == nil {
			s.t.Fatal("the rollback was not interrupted")
		}
		if left := must(operator.Kube.CoreV1().Pods(plan.Namespace).List(s.t.Context(), metav1.ListOptions{})).Items; len(left) > 0 {
			s.t.Errorf("%d placeholders still fill a group that cannot grow", len(left))
		}
	})
}
