package migrate_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// twoRounds has a group for each round. Each has a workload of its own, and one more runs on both.
func twoRounds() *fixtures.Cluster {
	c, zone := fixtures.NewCluster("rounds"), []string{"us-east-1a"}
	c.Kubernetes.DaemonSets = c.Kubernetes.DaemonSets[:1]
	c.AddSystemGroup()
	first, second := map[string]string{"team": "first"}, map[string]string{"team": "second"}
	c.AddGroup(fixtures.Group{Name: "first", Nodes: 1, Min: 1, Zones: zone, Labels: first})
	c.AddGroup(fixtures.Group{Name: "second", SelfManaged: true, Nodes: 1, Min: 1, Zones: zone, Labels: second})
	c.AddDaemonSet(fixtures.Workload{Name: "logs"})
	c.AddDeployment(fixtures.Workload{Name: "early", Replicas: 2, NodeSelector: first})
	c.AddDeployment(fixtures.Workload{Name: "late", Replicas: 2, NodeSelector: second, SafeToEvict: "false"})
	c.AddStatefulSet(fixtures.Workload{Name: "shared", Replicas: 2}, "")
	for _, w := range workload.Index(&c.Kubernetes).All {
		*w.Template.Spec.TerminationGracePeriodSeconds = 1
	}
	return c
}

func (s *simulated) planSecondRound() {
	s.settings = "only: [second]\n"
	s.planAgain()
	s.restarts.round, s.restarts.rolledBack = 1, false
}

// atRest returns the facts once the cluster has settled, having checked that no node carries a mark of ours.
func (s *simulated) atRest() facts {
	s.t.Helper()
	now := s.settled()
	for _, node := range now.Kubernetes.Nodes {
		marked := node.Spec.Unschedulable || len(node.Annotations) > 0 || len(node.Spec.Taints) > 0 && node.Labels["role"] != "system"
		if marked && node.DeletionTimestamp == nil {
			s.t.Errorf("node %s is left with %s and %v", node.Name, asJSON(node.Spec), node.Annotations)
		}
	}
	return factsOf(now)
}

// assertMoved checks which groups and pools exist, and whether the workload of the second group runs on its pool.
func (s *simulated) assertMoved(now facts, want ...string) {
	s.t.Helper()
	got := slices.DeleteFunc(slices.Sorted(maps.Keys(now)), func(subject string) bool {
		return !strings.HasPrefix(subject, "group ") && !strings.HasPrefix(subject, "NodePool/")
	})
	if !slices.Equal(got, want) {
		s.t.Errorf("the groups and pools are %q, want %q", got, want)
	}
	for _, claim := range s.NodeClaims() {
		if pool := claim.Labels[karpv1.NodePoolLabelKey]; !slices.Contains(want, "NodePool/"+pool) {
			s.t.Errorf("the NodeClaim %s is left", claim.Name)
		}
	}
}

func TestSweepOfTwoRounds(t *testing.T) {
	first := newScene(t, twoRounds(), "only: [first]\n")
	var second scene
	var inFirst, inSecond, inRollback []interruption
	// Wherever it was interrupted, a run has to end as these did.
	var afterFirst, afterSecond facts
	first.play(t, func(s *simulated) {
		inFirst, afterFirst = s.interruptions(through(plan.Retire)), s.atRest()
		s.assertMoved(afterFirst, "NodePool/first", "group second", "group system")
		s.planSecondRound()
		second = s.scene
		inSecond, afterSecond = s.interruptions(through(plan.Retire)), s.atRest()
		s.assertMoved(afterSecond, "NodePool/first", "NodePool/second", "group system")
	})
	first.play(t, func(s *simulated) {
		s.run(through(plan.Retire))
		s.planSecondRound()
		s.run(through(plan.Finalize))
		inRollback = s.interruptions(backTo(""))
		s.assertFacts(afterFirst, s.settled())
	})

	ending := func(want *facts, do command) func(*simulated, interruption) {
		return func(s *simulated, _ interruption) {
			s.run(do)
			s.atRest()
			s.assertFacts(*want, s.Snapshot())
		}
	}
	finishFirst, finishSecond := ending(&afterFirst, through(plan.Retire)), ending(&afterSecond, through(plan.Retire))
	undoSecond := ending(&afterFirst, backTo(""))

	t.Run("the first", func(t *testing.T) {
		first.sweep(t, inFirst, recoveries{"rollback": rollAllTheWayBack, "resume": func(s *simulated, point interruption) {
			finishFirst(s, point)
			s.planSecondRound()
			finishSecond(s, point)
		}})
	})
	t.Run("the second", func(t *testing.T) {
		second.sweep(t, inSecond, recoveries{
			"resume": finishSecond,
			"rollback": func(s *simulated, point interruption) {
				if point.retiring {
					s.refused(backTo(""), "retire has begun")
					return
				}
				undoSecond(s, point)
			},
			"plan again": func(s *simulated, point interruption) {
				if !point.retiring {
					s.planAgain()
				}
				finishSecond(s, point)
			},
		})
	})
	t.Run("the second's rollback", func(t *testing.T) { second.sweep(t, inRollback, recoveries{"rollback": undoSecond}) })
}
