package migrate_test

import (
	"cmp"
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func TestARollbackEndsThoughItsLastPodDoesNotGetReady(t *testing.T) {
	// The first pod's move proves the groups only if it empties a node.
	for cpu, says := range map[string]string{"100m": "every pod has moved, and the rollback goes on", "1200m": "the other pods go on"} {
		t.Run(cpu, func(t *testing.T) {
			c := fixtures.NewCluster("last")
			c.AddSystemGroup()
			c.AddGroup(fixtures.Group{Name: "apps", Nodes: 2, Min: 2, Max: 9, Zones: []string{"us-east-1a"}})
			c.AddDeployment(fixtures.Workload{Name: "web", Replicas: 2, CPU: cpu})
			newScene(t, c, "").play(t, func(s *simulated) {
				s.run(through(plan.Finalize))
				var first types.UID
				fix := s.NeverReady(func(pod *corev1.Pod) bool {
					if !named("web")(pod) {
						return false
					}
					first = cmp.Or(first, pod.UID)
					return pod.UID != first
				})
				if s.run(backTo("")); !s.said(says + " though Deployment/default/web has 1 of 2 pods ready") {
					s.t.Errorf("it should say %q, and name the workload", says)
				}
				fix()
				s.assertAsItBegan()
			})
		})
	}
}

func TestAPodThatDoesNotGetReadyHoldsNoOtherNode(t *testing.T) {
	drainScene(t, troubled(), troubledWave, 1).play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		s.NeverReady(named("api"))
		err := s.runAs(s.Connect(), migrate.Options{}, backTo(""))
		if _, incomplete := errors.AsType[*migrate.Incomplete](err); !incomplete || !slices.Equal(s.onPools(), []string{"api"}) {
			s.t.Errorf("it left %v on the pools, and ended with: %v", s.onPools(), err)
		}
	})
}

func TestUnpatchedPodsAvoidANodeThatIsLaunchedMeanwhile(t *testing.T) {
	c := toShift(fixtures.Workload{Name: "web", Replicas: 4})
	c.AddStatefulSet(fixtures.Workload{Name: "large", Replicas: 2, CPU: "1200m"}, "")
	sc := newScene(t, c, "")
	sc.restarts = newRestarts()
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Cutover))
		s.restarts.allowed["StatefulSet/default/large"]++
		fix := s.NeverReady(named("web"))
		if err := s.runMeanwhile(backTo(""), "patch deployments/default/web", time.Second, func() {
			s.scale("large", "6")
			time.AfterFunc(20*time.Second, func() {
				if s.discouraged() == 0 {
					s.t.Error("a node should have been launched, and be avoided")
				}
				fix()
			})
		}); err != nil {
			s.t.Fatal(err)
		}
		s.assertNoTrace()
	})
}

func TestASurgeWaitsForALargerReplacement(t *testing.T) {
	c := fixtures.NewCluster("surge")
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: "apps", Nodes: 2, Min: 2, Max: 9, Zones: []string{"us-east-1a"}})
	// A StatefulSet makes its replacement only after the grace period, and until then its room is the emptiest.
	c.AddStatefulSet(fixtures.Workload{Name: "large", Replicas: 2, CPU: "1500m"}, "")
	c.AddDeployment(fixtures.Workload{Name: "single", CPU: "200m"})
	newScene(t, c, "strategy: cordon\n").play(t, func(s *simulated) {
		s.run(through(plan.Cutover))
		operator, surges := s.Connect(), 0
		operator.After = func(write string) {
			if write != "patch deployments/default/single" {
				return
			}
			surges++
			if slices.ContainsFunc(s.Snapshot().Kubernetes.Pods, func(pod *corev1.Pod) bool {
				return named("large")(pod) && (pod.DeletionTimestamp != nil || pod.Spec.NodeName == "")
			}) {
				s.t.Error("the surge began while room was free for another pod's replacement")
			}
		}
		if s.mustRunAs(operator, migrate.Options{}, through(plan.Drain)); surges == 0 {
			s.t.Error("there was no surge")
		}
	})
}

func TestAFixCountsWhileTheOldPodsShutDown(t *testing.T) {
	newScene(t, toShift(fixtures.Workload{Name: "web", Replicas: 2}), "strategy: cordon\n").play(t, func(s *simulated) {
		s.run(through(plan.Coexist))
		s.patchDeployment("web", `{"spec":{"template":{"spec":{"terminationGracePeriodSeconds":600,"nodeSelector":{"eks.amazonaws.com/nodegroup":"apps"}}}}}`)
		s.refused(through(plan.Cutover), "fit-missing-label")
		s.patchDeployment("web", `{"spec":{"template":{"spec":{"nodeSelector":null}}}}`)
		if !slices.ContainsFunc(s.Snapshot().Kubernetes.Pods, func(pod *corev1.Pod) bool { return named("web")(pod) && len(pod.Spec.NodeSelector) > 0 }) {
			s.t.Fatal("the old pods should still be shutting down")
		}
		s.run(through(plan.Cutover))
	})
}
