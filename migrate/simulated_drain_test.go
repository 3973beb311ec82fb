package migrate_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const byCordon = "strategy: cordon\n"

// fullGroups has groups of nodes that two pods fill. Each Deployment has two replicas, and is pinned to its group.
func fullGroups(nodes int32, names ...string) *fixtures.Cluster {
	c := fixtures.NewCluster("drain")
	c.Kubernetes.DaemonSets = c.Kubernetes.DaemonSets[:1]
	c.AddSystemGroup()
	for _, name := range names {
		team := map[string]string{"team": name}
		c.AddGroup(fixtures.Group{Name: name, Nodes: nodes, Max: 2 * nodes, Labels: team, Zones: []string{"us-east-1a"}})
		for i := range nodes {
			service := fmt.Sprintf("%s-%d", name, i)
			c.AddPDB(c.AddDeployment(fixtures.Workload{Name: service, Replicas: 2, CPU: "700m", NodeSelector: team}), service, 1)
		}
	}
	return c
}

func drainScene(t *testing.T, c *fixtures.Cluster, settings string, batchNodes int) scene {
	sc := newScene(t, c, settings)
	sc.plan.Settings.Pace.BatchNodes = batchNodes
	return sc
}

// eviction is a pod that a drain evicted.
type eviction struct {
	at          time.Time
	node, group string
}

// drainLog is what a drain was seen to do.
type drainLog struct {
	evictions    []eviction
	terminations []time.Time
	// peak is the most instances that were running or booting, beyond those at the start.
	peak int
}

func (l drainLog) nodes() []string {
	return lo.Uniq(lo.Map(l.evictions, func(e eviction, _ int) string { return e.node }))
}

// emptyingAt reports whether a node had lost a pod by the end of that second, and outlived the next.
func (l drainLog) emptyingAt(then time.Time) bool {
	l.evictions = lo.Filter(l.evictions, func(e eviction, _ int) bool { return !e.at.After(then.Add(time.Second)) })
	return len(l.nodes()) > lo.CountBy(l.terminations, func(at time.Time) bool { return at.Before(then.Add(2 * time.Second)) })
}

// drain applies the phase, and calls after with each write.
func (s *simulated) drain(options migrate.Options, after func(write string)) (log drainLog, err error) {
	s.run(through(plan.Cutover))
	before, operator := s.Snapshot().Kubernetes, s.Connect()
	old := lo.KeyBy(before.Nodes, func(node *corev1.Node) string { return node.Name })
	claimsBefore := len(s.NodeClaims())
	operator.After = func(write string) {
		log.peak = max(log.peak, len(s.NodeClaims())-claimsBefore-len(log.terminations))
		if strings.Contains(write, "TerminateInstance") {
			log.terminations = append(log.terminations, time.Now())
		}
		for _, pod := range before.Pods {
			if strings.Contains(write, "eviction") && strings.Contains(write, "/"+pod.Name) {
				log.evictions = append(log.evictions, eviction{time.Now(), pod.Spec.NodeName, old[pod.Spec.NodeName].Labels["team"]})
			}
		}
		if after != nil {
			after(write)
		}
	}
	err = s.runAs(operator, options, through(plan.Drain))
	return log, err
}

func (s *simulated) mustDrain() drainLog {
	s.t.Helper()
	log, err := s.drain(migrate.Options{}, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	return log
}

func (s *simulated) nodesOfPods(prefix string) []string {
	return lo.Uniq(lo.FilterMap(s.Snapshot().Kubernetes.Pods, func(pod *corev1.Pod, _ int) (string, bool) {
		return pod.Spec.NodeName, strings.HasPrefix(pod.Name, prefix)
	}))
}

// oldNodes returns the nodes that are left of the groups of fullGroups.
func (s *simulated) oldNodes() []string {
	return lo.FilterMap(s.Snapshot().Kubernetes.Nodes, func(node *corev1.Node, _ int) (string, bool) {
		return node.Name, node.Labels["team"] != "" && node.Labels[karpv1.NodePoolLabelKey] == ""
	})
}

func TestAJobHoldsOnlyItsNode(t *testing.T) {
	c := fullGroups(3, "a", "b")
	c.AddJob(fixtures.Workload{Name: "backfill", Group: "a"})
	drainScene(t, c, byCordon, 1).play(t, func(s *simulated) {
		held, began := s.nodesOfPods("backfill")[0], time.Now()
		log := s.mustDrain()
		early := lo.CountBy(log.terminations, func(at time.Time) bool { return at.Sub(began) < simulation.JobRun/2 })
		if early != 5 || len(log.terminations) != 6 {
			s.t.Errorf("%d of %d instances went while the Job ran, and all but one should", early, len(log.terminations))
		}
		if !s.said("group a: node "+held+" is set aside") || !s.said("Job/default/backfill is still running. To unblock it: let it finish, or add `consent") {
			s.t.Error("the node should be named, with what would unblock it")
		}
		s.settled()
	})
}

func TestAPDBHoldsOnlyTheNodesOfItsPods(t *testing.T) {
	drainScene(t, fullGroups(4, "a", "b"), byCordon, 1).play(t, func(s *simulated) {
		allow := func(pods string) {
			patch := []byte(`{"spec":{"maxUnavailable":` + pods + `}}`)
			must(s.Connect().Kube.PolicyV1().PodDisruptionBudgets("default").Patch(s.t.Context(), "a-0", types.MergePatchType, patch, metav1.PatchOptions{}))
		}
		held := s.nodesOfPods("a-0-")
		// The PDB closes once the drain has made room for its pods.
		closed := false
		_, err := s.drain(migrate.Options{}, func(write string) {
			if !closed && strings.HasPrefix(write, "create pods/") {
				closed = true
				allow("0")
			}
		})
		s.failedWith(err, "PDB default/a-0 allows no disruption", "loosen the PDB")
		if left := s.oldNodes(); !lo.ElementsMatch(left, held) || !s.said("group a: node "+held[0]+" is set aside") {
			s.t.Errorf("the nodes %v are left, and only %v should be, by name", left, held)
		}
		allow("1")
		s.run(through(plan.Retire))
		s.assertRetired()
	})
}

func TestANodeThatIsMarkedMeanwhileHoldsOnlyItself(t *testing.T) {
	drainScene(t, fullGroups(3, "a", "b"), byCordon, 1).play(t, func(s *simulated) {
		held, marked := s.oldNodes()[0], false
		log, err := s.drain(migrate.Options{}, func(write string) {
			if !marked && strings.HasPrefix(write, "create pods/") {
				marked = true
				patch := []byte(`{"metadata":{"annotations":{"` + karpv1.DoNotDisruptAnnotationKey + `":"true"}}}`)
				must(s.Connect().Kube.CoreV1().Nodes().Patch(s.t.Context(), held, types.MergePatchType, patch, metav1.PatchOptions{}))
			}
		})
		s.failedWith(err, "needs consent", "node "+held+" is annotated karpenter.sh/do-not-disrupt", "remove the annotation")
		s.settled()
		if left := s.oldNodes(); !slices.Equal(left, []string{held}) || slices.Contains(log.nodes(), held) {
			s.t.Errorf("only %s should be left, with all its pods; %v are, and %v lost pods", held, left, log.nodes())
		}
	})
}

func TestGroupsBeginInTheOrderOfTheStep(t *testing.T) {
	order := []string{"c", "a", "b"}
	sc := drainScene(t, fullGroups(3, "a", "b", "c"), byCordon, 5)
	steps := sc.plan.Phases[sc.plan.PhaseIndex(plan.Drain)].Steps
	steps[len(steps)-1].Groups = order
	sc.play(t, func(s *simulated) {
		firsts := lo.UniqBy(s.mustDrain().evictions, func(e eviction) string { return e.node })
		// Evictions of one instant were sent side by side, and have no order.
		slices.SortFunc(firsts, func(a, b eviction) int {
			return cmp.Or(a.at.Compare(b.at), slices.Index(order, a.group)-slices.Index(order, b.group))
		})
		if got := slices.Compact(lo.Map(firsts, func(e eviction, _ int) string { return e.group })); !slices.Equal(got, order) {
			s.t.Errorf("the nodes began in the order %v", got)
		}
	})
}

func TestAnUnprovedPoolGetsOneNodeFirst(t *testing.T) {
	const soak = 15 * time.Minute
	sc := drainScene(t, fullGroups(4, "a"), byCordon, 5)
	sc.plan.Settings.Pace.Soak.Duration = soak
	sc.play(t, func(s *simulated) {
		log := s.mustDrain()
		canary := log.evictions[0].node
		own, others := lo.FilterReject(log.evictions, func(e eviction, _ int) bool { return e.node == canary })
		if waited := others[0].at.Sub(own[len(own)-1].at); waited < soak || log.terminations[0].Before(own[0].at.Add(soak)) {
			s.t.Errorf("the second node began %s after the canary, or the canary went before the soak was over", waited)
		}
		if !s.said("no wave has proved NodePool a, so node "+canary+" goes first") || !s.said("NodePool a has passed its canary") {
			s.t.Error("the canary should be announced, and so should its passing")
		}
		s.run(backTo(""))
		s.assertAsItBegan()
	})
}

func TestAResumedDrainRepeatsOnlyAnUnfinishedCanary(t *testing.T) {
	for write, repeats := range map[string]bool{"eviction": true, "TerminateInstance": false} {
		t.Run(write, func(t *testing.T) {
			drainScene(t, fullGroups(3, "a"), byCordon, 5).play(t, func(s *simulated) {
				s.dieAfter(write, through(plan.Drain))
				time.Sleep(lockExpiry)
				s.events = nil
				s.run(through(plan.Drain))
				if s.said("as the canary") != repeats {
					s.t.Errorf("the resumed run should have a canary: %t", repeats)
				}
			})
		})
	}
}

func TestAPoolThatAWaveHasProvedNeedsNoCanary(t *testing.T) {
	c := fullGroups(2, "a")
	recreated := c.AddDeployment(fixtures.Workload{Name: "recreated", Replicas: 2, Group: "a"})
	recreated.Spec.Strategy.Type, recreated.Spec.Strategy.RollingUpdate = "Recreate", nil
	drainScene(t, c, "", 5).play(t, func(s *simulated) {
		if log := s.mustDrain(); len(log.evictions) == 0 || s.said("canary") {
			s.t.Errorf("the drain should evict without a canary, and evicted %d pods", len(log.evictions))
		}
	})
}

func TestACanaryWhosePodsDoNotComeUpStopsTheDrain(t *testing.T) {
	drainScene(t, fullGroups(4, "a"), byCordon, 5).play(t, func(s *simulated) {
		log, err := s.drain(migrate.Options{Timeout: time.Minute}, func(write string) {
			if strings.Contains(write, "eviction") {
				s.Stall(time.Hour)
			}
		})
		s.failedWith(err, "has 1 of 2 pods ready")
		if len(log.nodes()) != 1 || len(log.terminations) > 0 {
			s.t.Errorf("%v lost pods, and %d instances went", log.nodes(), len(log.terminations))
		}
	})
}

func TestBootsOverlapEvictionsWithinTwoBatchesOfExtraNodes(t *testing.T) {
	for _, batch := range []int{1, 3} {
		t.Run(fmt.Sprintf("batches of %d", batch), func(t *testing.T) {
			c := fullGroups(12, "a")
			for i, deployment := range c.Kubernetes.Deployments {
				// Nodes that take unlike times fall out of step.
				*deployment.Spec.Template.Spec.TerminationGracePeriodSeconds = int64(1 + i%3)
			}
			drainScene(t, c, byCordon, batch).play(t, func(s *simulated) {
				log := s.mustDrain()
				if log.peak != 2*batch {
					s.t.Errorf("the peak was %d extra nodes", log.peak)
				}
				if !slices.ContainsFunc(s.NodeClaims(), func(claim *karpv1.NodeClaim) bool { return log.emptyingAt(claim.CreationTimestamp.Time) }) {
					s.t.Error("no node was launched while another was being emptied")
				}
				for _, node := range s.settled().Kubernetes.Nodes {
					if sealed := node.Labels["karpenter-migrate/sealed"]; sealed != "" {
						s.t.Errorf("node %s is left sealed", node.Name)
					}
				}
			})
		})
	}
}

// A StatefulSet's room stays free for the whole of the old pod's grace period, while the next nodes ask for theirs.
func TestRoomWaitsForASlowReplacementWhileOtherNodesGoOn(t *testing.T) {
	const grace = 2 * time.Minute
	c := fullGroups(0)
	c.AddGroup(fixtures.Group{Name: "a", Nodes: 10, Max: 20, Labels: map[string]string{"team": "a"}, Zones: []string{"us-east-1a"}})
	slow := c.AddStatefulSet(fixtures.Workload{Name: "slow", Replicas: 2, CPU: "1500m", Group: "a"}, "")
	*slow.Spec.Template.Spec.TerminationGracePeriodSeconds = int64(grace.Seconds())
	for i := range 4 {
		c.AddDeployment(fixtures.Workload{Name: fmt.Sprint("quick-", i), Replicas: 2, CPU: "1500m", Group: "a"})
	}
	drainScene(t, c, byCordon, 3).play(t, func(s *simulated) {
		log := s.mustDrain()
		if last := log.terminations[len(log.terminations)-1]; last.Sub(log.terminations[7]) < grace/2 {
			s.t.Error("the other nodes should not wait for the slow pod")
		}
		s.settled()
	})
}

func TestAPodThatToleratesCordonsDoesNotReturnToATerminatingNode(t *testing.T) {
	c := fullGroups(4, "a")
	c.AddStatefulSet(fixtures.Workload{
		Name: "tolerant", Replicas: 4, NodeSelector: map[string]string{"team": "a"}, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
	}, "")
	*c.Kubernetes.StatefulSets[0].Spec.Template.Spec.TerminationGracePeriodSeconds = 1
	drainScene(t, c, byCordon, 2).play(t, func(s *simulated) {
		kube := s.Connect().Kube
		_, err := s.drain(migrate.Options{}, func(write string) {
			if !strings.Contains(write, "TerminateInstance") {
				return
			}
			// A machine that shuts down stops its pods well before its Node is deleted.
			pods := s.Snapshot().Kubernetes.Pods
			for _, fence := range pods {
				busy := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
					return pod.Namespace == "default" && pod.Spec.NodeName == fence.Spec.NodeName
				})
				if fence.Labels["karpenter-migrate/placeholder"] == "fence" && !busy {
					_ = kube.CoreV1().Pods(fence.Namespace).Delete(s.t.Context(), fence.Name, metav1.DeleteOptions{})
				}
			}
		})
		if err != nil {
			s.t.Fatal(err)
		}
		s.settled()
	})
}

func TestAGroupDrainsToTheUsersPoolAndALaterGroupIsLeftAlone(t *testing.T) {
	c := fullGroups(3, "a", "b")
	for _, object := range newScene(t, c, "groups: {a: {name: mine}}").plan.ObjectsAfter(plan.Finalize) {
		if pool := object.NodePool; pool != nil && pool.Name == "mine" {
			pool.ObjectMeta = metav1.ObjectMeta{Name: "mine", Generation: 1}
			c.Kubernetes.NodePools = append(c.Kubernetes.NodePools, pool)
		} else if class := object.NodeClass; class != nil && class.Name == "mine" {
			class.ObjectMeta = metav1.ObjectMeta{Name: "mine", Generation: 1}
			c.Kubernetes.NodeClasses = append(c.Kubernetes.NodeClasses, class)
		}
	}
	drainScene(t, c, "only: [a]\ngroups: {a: {pool: mine}}", 5).play(t, func(s *simulated) {
		later := s.nodesOfPods("b-")
		log, err := s.drain(migrate.Options{}, func(write string) {
			if strings.Contains(write, "nodepools") || lo.SomeBy(later, func(node string) bool { return strings.Contains(write, node) }) {
				s.t.Errorf("the drain made the write %q", write)
			}
		})
		if err != nil {
			s.t.Fatal(err)
		}
		s.settled()
		inMine := func(node string) bool { return strings.HasPrefix(node, "mine-") }
		if !lo.EveryBy(s.nodesOfPods("a-"), inMine) || !s.said("NodePool mine has passed its canary") {
			s.t.Errorf("the pods should be in the user's pool, after a canary, and are on %v", s.nodesOfPods("a-"))
		}
		if !lo.ElementsMatch(s.oldNodes(), later) || len(log.evictions) != 6 {
			s.t.Errorf("%v are left of the groups, and %d pods were evicted", s.oldNodes(), len(log.evictions))
		}
	})
}

func TestSweepOfADrainThatOverlaps(t *testing.T) {
	sc := drainScene(t, fullGroups(4, "a"), byCordon, 1)
	var points []interruption
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Cutover))
		points = s.interruptions(through(plan.Drain))
	})
	sc.sweep(t, points, recoveries{"resume": func(s *simulated, point interruption) {
		resumeToTheEnd(s, point)
		for _, node := range s.Snapshot().Kubernetes.Nodes {
			if node.Labels["karpenter-migrate/sealed"] != "" {
				s.t.Errorf("node %s is left sealed", node.Name)
			}
		}
	}})
}
