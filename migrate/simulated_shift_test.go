package migrate_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const (
	dropToleration = `{"spec":{"template":{"spec":{"tolerations":null}}}}`
	dropShift      = `{"spec":{"template":{"spec":{"affinity":null,"tolerations":null}}}}`
	thirdReplica   = `{"spec":{"replicas":3}}`
	newRelease     = `{"spec":{"template":{"metadata":{"annotations":{"release":"2"}}}}}`
)

// toShift has a node in each of three zones, and the Deployments.
func toShift(apps ...fixtures.Workload) *fixtures.Cluster {
	c := fixtures.NewCluster("shift")
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: "apps", Nodes: 3, Min: 3, Max: 9})
	for _, app := range apps {
		c.AddDeployment(app)
	}
	return c
}

// deployed returns the Deployment, and the node of each of its running pods.
func (s *simulated) deployed(name string) (w *workload.Workload, nodes []*corev1.Node) {
	view := cluster.NewView(&s.Snapshot().Kubernetes)
	w = view.Workloads.Get(workload.Ref{Kind: workload.Deployment, Namespace: "default", Name: name})
	for _, pod := range w.Pods {
		if workload.IsReady(pod) {
			nodes = append(nodes, view.Node(pod.Spec.NodeName))
		}
	}
	return w, nodes
}

func (s *simulated) assertOnKarpenter(name string, want int) {
	s.t.Helper()
	w, nodes := s.deployed(name)
	if got := lo.CountBy(nodes, func(node *corev1.Node) bool { return cluster.PoolOf(node) != "" }); got != want || len(nodes) != int(w.Replicas) {
		s.t.Errorf("%s has %d ready pods, and %d on Karpenter's nodes; want %d and %d", name, len(nodes), got, w.Replicas, want)
	}
}

func (s *simulated) discouraged() int {
	return lo.CountBy(s.Snapshot().Kubernetes.Nodes, cluster.IsDiscouraged)
}

// runMeanwhile runs the command, and calls meanwhile a while after its first such write.
func (s *simulated) runMeanwhile(do command, write string, after time.Duration, meanwhile func()) error {
	operator, called := s.Connect(), false
	operator.After = func(made string) {
		if made == write && !called {
			called = true
			time.AfterFunc(after, meanwhile)
		}
	}
	return s.runAs(operator, migrate.Options{}, do)
}

func TestADeployThatUndoesAShiftIsLeftToTheDrain(t *testing.T) {
	sc := newScene(t, toShift(fixtures.Workload{Name: "web", Replicas: 4}), "")
	sc.plan.Settings.Pace.Soak.Duration = 5 * time.Minute
	for when, after := range map[string]time.Duration{"rollout": time.Second, "soak": 3 * time.Minute, "pause": 10 * time.Minute} {
		for what, patch := range map[string]string{"toleration": dropToleration, "patch": dropShift} {
			t.Run("the "+what+" in the "+when, func(t *testing.T) {
				t.Parallel()
				sc.play(t, func(s *simulated) {
					err := s.runMeanwhile(through("shift-1"), "patch deployments/default/web", after, func() { s.mergeIntoDeployment("default", "web", patch) })
					if err != nil || s.said("web has lost its shift") != (when != "pause") {
						s.t.Fatalf("the shift should pass, and name what it saw: %v", err)
					}
					time.Sleep(after)
					s.settled()
					s.assertOnKarpenter("web", 0)
					s.assertLeft(plan.Cutover, plan.Drain, plan.Finalize, plan.Retire)
					s.run(through(plan.Retire))
					s.assertRetired()
				})
			})
		}
	}
}

func TestASoftSpreadDoesNotKeepPodsOnOldNodes(t *testing.T) {
	c := toShift()
	web := c.AddDeployment(fixtures.Workload{Name: "web", Replicas: 6, ZoneSpread: corev1.ScheduleAnyway})
	web.Spec.Template.Spec.TopologySpreadConstraints[0].TopologyKey = corev1.LabelHostname
	c.AddGroup(fixtures.Group{Name: "spare", Nodes: 3, Min: 3})
	newScene(t, c, "").play(t, func(s *simulated) {
		s.run(through("shift-1"))
		s.assertOnKarpenter("web", 6)
		if s.said("onto Karpenter's nodes") || s.discouraged() > 0 {
			s.t.Error("the taint should have spared every eviction, and be gone")
		}
	})
}

// shiftWithAStraggler closes the new nodes just as web's first new pod is scheduled.
func (s *simulated) shiftWithAStraggler() {
	cordon := func(cordoned bool) {
		for _, node := range s.Snapshot().Kubernetes.Nodes {
			if node = node.DeepCopy(); cluster.PoolOf(node) != "" {
				node.Spec.Unschedulable, node.ResourceVersion = cordoned, ""
				must(s.Connect().Kube.CoreV1().Nodes().Update(s.t.Context(), node, metav1.UpdateOptions{}))
			}
		}
	}
	lo.Must0(s.runMeanwhile(through("shift-1"), "patch deployments/default/web", 0, func() {
		cordon(true)
		time.Sleep(time.Second)
		cordon(false)
	}))
}

func TestAStragglerIsMoved(t *testing.T) {
	newScene(t, toShift(fixtures.Workload{Name: "web", Replicas: 3}), "").play(t, func(s *simulated) {
		s.shiftWithAStraggler()
		s.assertOnKarpenter("web", 3)
		if !s.said("to bring Deployment/default/web onto Karpenter's nodes") {
			s.t.Error("no straggler was evicted")
		}
	})
}

func TestAStragglerThatIsTheOnlyReplicaIsNotEvicted(t *testing.T) {
	newScene(t, toShift(fixtures.Workload{Name: "web", Replicas: 3}), "").play(t, func(s *simulated) {
		s.run(through(plan.Coexist))
		s.mergeIntoDeployment("default", "web", `{"spec":{"replicas":1}}`)
		s.settled()
		s.shiftWithAStraggler()
		if s.said("evicted pod") || !s.said("could not bring Deployment/default/web onto Karpenter's nodes") {
			s.t.Error("it should have been named, and left to the drain")
		}
		s.run(through(plan.Finalize))
		s.assertOnKarpenter("web", 1)
	})
}

func TestAShiftedWorkloadKeepsItsZones(t *testing.T) {
	// The node that the large one fills is the last that the scheduler would choose.
	c := toShift(fixtures.Workload{Name: "web", Replicas: 3},
		fixtures.Workload{Name: "large", Replicas: 4, NodeSelector: map[string]string{corev1.LabelTopologyZone: "us-east-1a"}})
	newScene(t, c, "waves: [{workloads: [Deployment/default/large]}, {workloads: [Deployment/default/web]}]").play(t, func(s *simulated) {
		for _, phase := range []string{"shift-2", plan.Finalize} {
			s.run(through(phase))
			_, nodes := s.deployed("web")
			if zones := lo.UniqMap(nodes, func(node *corev1.Node, _ int) string { return node.Labels[corev1.LabelTopologyZone] }); len(zones) != 3 {
				s.t.Errorf("after %s it runs in %v", phase, zones)
			}
		}
		if !s.said("to keep Deployment/default/web in") || s.discouraged() > 0 {
			s.t.Error("it should have taken an eviction, and left no taint")
		}
	})
}

func TestThePassingTaintGoesAtAnyStop(t *testing.T) {
	sc := newScene(t, toShift(fixtures.Workload{Name: "web", Replicas: 3}), "")
	var killed *simulation.Moment
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Coexist))
		ctx, interrupt := context.WithCancel(s.t.Context())
		defer interrupt()
		tainted, operator := 0, s.Connect()
		operator.After = func(write string) {
			if write == "patch deployments/default/web" {
				tainted, killed = s.discouraged(), s.Save()
				interrupt()
			}
		}
		err := s.runAs(operator, migrate.Options{}, func(_ *simulated, m *migrate.Migration) error { return m.Apply(ctx, migrate.Request{}) })
		if err == nil || tainted != 3 || s.discouraged() > 0 {
			s.t.Errorf("%d nodes were tainted, and %d still are after %v", tainted, s.discouraged(), err)
		}
	})
	for _, next := range []command{through("shift-1"), backTo(plan.Coexist)} {
		sc.playFrom(t, killed, func(s *simulated) {
			time.Sleep(lockExpiry)
			if s.run(next); s.discouraged() > 0 {
				s.t.Error("the taint of a killed run is left")
			}
		})
	}
}

// fallIll changes the Deployment, and keeps its new pods from getting ready until they are cured.
func (s *simulated) fallIll(name, patch string) (cure func()) {
	cure = s.NeverReady(func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, name+"-") })
	s.mergeIntoDeployment("default", name, patch)
	return cure
}

func TestAnUnwellCanaryIsPassedOverAndAnotherStandsIn(t *testing.T) {
	c := toShift(fixtures.Workload{Name: "canary", Replicas: 2}, fixtures.Workload{Name: "big", Replicas: 5}, fixtures.Workload{Name: "small", Replicas: 3})
	for _, illness := range []string{thirdReplica, newRelease} {
		newScene(t, c, "").play(t, func(s *simulated) {
			s.run(through(plan.Coexist))
			cure, began := s.fallIll("canary", illness), time.Now()
			time.Sleep(time.Second)
			s.run(through("shift-2"))
			if canary, _ := s.deployed("canary"); workload.Tolerate.In(canary.Template) || time.Since(began) > s.plan.Settings.Pace.Timeout.Duration/2 {
				s.t.Errorf("it was patched, or waited for: the shifts took %s", time.Since(began))
			}
			if !s.said("canary is not healthy, with 1 pod not ready") || !s.said("Deployment/default/small goes first, as the canary") {
				s.t.Error("the unwell workload or its stand-in was not named")
			}
			s.assertOnKarpenter("big", 5)
			cure()
			s.settled()
		})
	}
}

func TestACanaryThatIsTakenBackProvesNothing(t *testing.T) {
	c := toShift(fixtures.Workload{Name: "canary", Replicas: 2}, fixtures.Workload{Name: "small", Replicas: 3},
		fixtures.Workload{Name: "medium", Replicas: 4}, fixtures.Workload{Name: "big", Replicas: 5})
	newScene(t, c, "").play(t, func(s *simulated) {
		s.run(through(plan.Coexist))
		// No shifted pod starts, and two owners answer by deploying what they had.
		s.NeverReady(func(pod *corev1.Pod) bool {
			return pod.Namespace == "default" && workload.Tolerate.In(&corev1.PodTemplateSpec{Spec: pod.Spec})
		})
		operator, seen := s.Connect(), map[string]bool{}
		operator.After = func(write string) {
			if name := strings.TrimPrefix(write, "patch deployments/default/"); (name == "canary" || name == "small") && !seen[name] {
				seen[name] = true
				time.AfterFunc(time.Minute, func() { s.mergeIntoDeployment("default", name, dropShift) })
			}
		}
		s.failedWith(s.runAs(operator, migrate.Options{}, through("shift-2")), "Deployment/default/medium is rolling out")
		if big, _ := s.deployed("big"); workload.Tolerate.In(big.Template) {
			s.t.Error("the rest of the wave followed, though no workload has run on the new nodes")
		}
	})
}

func TestTheSoakAsksOnlyForWhatThereWasBefore(t *testing.T) {
	sc := newScene(t, toShift(fixtures.Workload{Name: "web", Replicas: 2}), "")
	sc.plan.Settings.Pace.Soak.Duration = 5 * time.Minute
	sc.play(t, func(s *simulated) {
		cures := make(chan func(), 1)
		if err := s.runMeanwhile(through("shift-1"), "patch deployments/default/web", 2*time.Minute, func() { cures <- s.fallIll("web", thirdReplica) }); err != nil {
			s.t.Error(err)
		}
		if w, _ := s.deployed("web"); w.Ready() != 2 || w.Replicas != 3 {
			s.t.Errorf("it has %d of %d pods ready", w.Ready(), w.Replicas)
		}
		(<-cures)()
		s.settled()
	})
}

func TestABadReleaseDuringAShiftDoesNotStallIt(t *testing.T) {
	newScene(t, toShift(fixtures.Workload{Name: "web", Replicas: 3}), "").play(t, func(s *simulated) {
		cures := make(chan func(), 1)
		err := s.runMeanwhile(through("shift-1"), "patch deployments/default/web", time.Second, func() { cures <- s.fallIll("web", newRelease) })
		if err != nil || !s.said("web was deployed again during its shift") {
			s.t.Errorf("the shift should pass, and name it: %v", err)
		}
		(<-cures)()
		s.settled()
	})
}

// pinnedByTheFirstRelease plays from the end of a shift that this release has taken over from the first.
func pinnedByTheFirstRelease(t *testing.T, test func(*simulated)) {
	sc := scene{start: thaw[snapshot.Snapshot]("start"), plan: must(plan.Read(frozenPath("plan.yaml"))), settings: standbyConfig}
	sc.playFrom(t, leftByTheFirstRelease(sc.start, "shift"), func(s *simulated) {
		time.Sleep(lockExpiry)
		s.run(through("shift-1"))
		if w, _ := s.deployed("web"); !workload.Pin.In(w.Template) || workload.Prefer.In(w.Template) {
			s.t.Fatalf("the pin should count as a shift, and the template is %s", asJSON(w.Template))
		}
		test(s)
	})
}

func TestAPinThatHasLostItsTolerationIsNamedAndRepaired(t *testing.T) {
	pinnedByTheFirstRelease(t, func(s *simulated) {
		s.mergeIntoDeployment("default", "web", dropToleration)
		time.Sleep(time.Second)
		s.run(func(_ *simulated, m *migrate.Migration) error {
			_, checks, err := m.Preflight(s.t.Context())
			for _, text := range []string{asJSON(checks), asJSON(must(m.Status(s.t.Context())))} {
				if !strings.Contains(text, "web (it requires Karpenter's nodes and has lost the toleration") || strings.Contains(text, "still holds") {
					s.t.Errorf("it says %s", text)
				}
			}
			return err
		})
		s.run(applyRequest(migrate.Request{}))
		s.settled()
		// Until now it could not be scheduled, which the watcher has seen.
		if found := s.watcher.Stop(); len(found) == 0 || slices.ContainsFunc(found, func(v watcher.Violation) bool { return v.Subject != "Deployment/default/web" }) {
			s.t.Errorf("the watcher found %v", found)
		}
		s.watch(s.Cluster)
		if w, _ := s.deployed("web"); workload.Pin.In(w.Template) || !workload.Shifted(w.Template) {
			s.t.Errorf("the template is %s", asJSON(w.Template))
		}
		s.assertLeft(plan.Cutover, plan.Drain, plan.Finalize, plan.Retire)
		s.run(backTo(""))
		s.assertAsItBegan()
	})
}

func TestNoOldRevisionKeepsAPin(t *testing.T) {
	for _, end := range []command{backTo(""), through(plan.Finalize)} {
		pinnedByTheFirstRelease(t, func(s *simulated) {
			s.run(end)
			sets := s.settled().Kubernetes.ReplicaSets
			if slices.ContainsFunc(sets, func(set *appsv1.ReplicaSet) bool { return workload.Pin.In(&set.Spec.Template) }) {
				s.t.Error("kubectl rollout undo could bring back a pin")
			}
			if slices.ContainsFunc(sets, func(set *appsv1.ReplicaSet) bool {
				return *set.Spec.Replicas > 0 && workload.Tolerate.In(&set.Spec.Template)
			}) {
				s.t.Error("a changed revision has pods again")
			}
		})
	}
}

func TestAHardSpreadThatHasLostItsTolerationIsNamed(t *testing.T) {
	c := toShift(fixtures.Workload{Name: "other", Replicas: 3})
	web := c.AddDeployment(fixtures.Workload{Name: "web", Replicas: 3, ZoneSpread: corev1.DoNotSchedule})
	web.Spec.Template.Spec.TopologySpreadConstraints[0].TopologyKey = corev1.LabelHostname
	newScene(t, c, "").play(t, func(s *simulated) {
		for _, phase := range []string{plan.Coexist, "shift-1"} {
			s.run(through(phase))
			s.assertNextPhase("workloads", "pass", "")
		}
		s.mergeIntoDeployment("default", "web", dropShift)
		s.settled()
		s.assertNextPhase("workloads", "warn", "Deployment/default/web: Its hard spread over kubernetes.io/hostname")
	})
}

func TestNoDefaultWaveOutrunsALoadBalancer(t *testing.T) {
	c := toShift(fixtures.Workload{Name: "web", Replicas: 3}, fixtures.Workload{Name: "other", Replicas: 2})
	service := addBalancer(c, "web", corev1.ServiceExternalTrafficPolicyLocal)
	addBalancer(c, "other", corev1.ServiceExternalTrafficPolicyCluster)
	newScene(t, c, "").play(t, func(s *simulated) {
		if found := findingsWithCode(s.plan, "local-service-not-shifted"); len(found) != 1 || found[0].Subject != "Deployment/default/web" {
			s.t.Errorf("the findings are %v", found)
		}
		ctx, stop := context.WithCancel(s.t.Context())
		unserved := make(chan int, 1)
		go func() {
			seconds := 0
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				if _, nodes := s.deployed("web"); lo.NoneBy(nodes, func(node *corev1.Node) bool { return s.Targets(service)[node.Name] == "healthy" }) {
					seconds++
				}
			}
			unserved <- seconds
		}()
		err := s.runAs(s.Connect(), migrate.Options{}, through(plan.Finalize))
		stop()
		if seconds := <-unserved; seconds > 0 || err != nil {
			s.t.Errorf("for %d seconds no healthy target had a pod: %v", seconds, err)
		}
		s.assertOnKarpenter("web", 3)
	})
	newScene(t, c, "waves: [{namespaces: [default]}]").play(t, func(s *simulated) {
		s.run(through(plan.Coexist))
		s.assertNextPhase("load-balancers", "warn", "Deployment/default/web is behind a Service with externalTrafficPolicy: Local, and its rollout in shift-1")
	})
}

func TestADrainedWorkloadKeepsASecondZone(t *testing.T) {
	newScene(t, toShift(fixtures.Workload{Name: "web", Replicas: 2}), byCordon).play(t, func(s *simulated) {
		s.run(through(plan.Cutover))
		// The scheduler favours the new nodes of one zone.
		s.Misboot(func(node *corev1.Node) {
			if node.Labels[corev1.LabelTopologyZone] != "us-east-1a" {
				node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "busy", Effect: corev1.TaintEffectPreferNoSchedule})
			}
		})
		s.run(through(plan.Drain))
		_, nodes := s.deployed("web")
		zones := lo.UniqMap(nodes, func(node *corev1.Node, _ int) string { return node.Labels[corev1.LabelTopologyZone] })
		if len(zones) != 2 || !s.said("to keep Deployment/default/web in") || s.discouraged() > 0 {
			s.t.Errorf("it runs in %v, and should have taken an eviction to run in two zones, and left no taint", zones)
		}
	})
}
