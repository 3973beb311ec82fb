package migrate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/verification"
)

// roomy has a group, work, whose pods would fit on fewer nodes of a cheaper family.
func roomy() *fixtures.Cluster {
	c, taint := fixtures.NewCluster("roomy"), corev1.Taint{Key: "dedicated", Value: "work", Effect: corev1.TaintEffectNoSchedule}
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{
		Name: "work", Nodes: 4, Max: 12, InstanceTypes: []string{"m6i.xlarge"}, Zones: []string{"us-east-1a"},
		Labels: map[string]string{"role": "work"}, Taints: []corev1.Taint{taint},
	})
	c.AddPDB(c.AddDeployment(onWork("web", 8, "1400m")), "web", 2)
	c.DescribeCommonTypes()
	return c
}

func onWork(name string, replicas int32, cpu string) fixtures.Workload {
	return fixtures.Workload{
		Name: name, Replicas: replicas, Group: "work", CPU: cpu, Memory: "1Gi", NodeSelector: map[string]string{"role": "work"},
		Tolerations: []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}},
	}
}

func tuningOf(from *snapshot.Snapshot, settings string, levers ...string) *plan.Plan {
	found := must(plan.Optimize(from, must(config.Parse([]byte(settings))), levers...))
	return must(plan.Parse(must(must(found.Plan()).Marshal())))
}

// planTuning makes a tuning the plan that commands are given, and returns the one that it replaces.
func (s *simulated) planTuning(settings string, levers ...string) (replaced *plan.Plan) {
	replaced, s.plan = s.plan, tuningOf(s.Snapshot(), settings, lo.CoalesceSliceOrEmpty(levers, []string{"families"})...)
	return replaced
}

// afterFinalize runs the test on roomy, migrated.
func afterFinalize(t *testing.T, test func(*simulated)) {
	t.Helper()
	newScene(t, roomy(), byCordon).play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		test(s)
	})
}

func (s *simulated) expectAt(after time.Duration, what string, holds func() bool) {
	time.AfterFunc(after, func() {
		if !holds() {
			s.t.Errorf("after %s, it is not so that %s", after, what)
		}
	})
}

func (s *simulated) shielded() (names []string) {
	k := s.Snapshot().Kubernetes
	for _, object := range slices.Concat(lo.ToAnySlice(k.Pods), lo.ToAnySlice(k.Nodes)) {
		if meta := object.(metav1.Object); meta.GetAnnotations()[karpv1.DoNotDisruptAnnotationKey] != "" || cluster.IsShielded(meta) {
			names = append(names, meta.GetName())
		}
	}
	return names
}

func (s *simulated) poolFacts() facts {
	return lo.SliceToMap(s.Snapshot().Kubernetes.NodePools, func(pool *karpv1.NodePool) (string, string) {
		return pool.Name, asJSON([]any{pool.Spec, pool.Labels, pool.Annotations})
	})
}

func (s *simulated) assertPools(want facts) {
	s.t.Helper()
	if got := s.poolFacts(); asJSON(got) != asJSON(want) {
		s.t.Errorf("the pools are\n%v\nand should be\n%v", got, want)
	}
}

func (s *simulated) assertTuned(tuning *plan.Plan) {
	s.t.Helper()
	for _, object := range tuning.ObjectsAfter(planfile.Calm) {
		if got, want := asJSON(s.livePool(object.NodePool.Name).Spec), asJSON(object.NodePool.Spec); got != want {
			s.t.Errorf("%s is\n%s\nand should be\n%s", object, got, want)
		}
	}
	if left := append(s.shielded(), s.cordoned()...); len(left) > 0 {
		s.t.Errorf("%v still have do-not-disrupt or a cordon", left)
	}
}

func (s *simulated) workNodes() []*corev1.Node {
	return lo.Filter(s.Snapshot().Kubernetes.Nodes, func(node *corev1.Node, _ int) bool { return inPool("work")(node) })
}

func (s *simulated) cordoned() []string {
	return lo.FilterMap(s.workNodes(), func(node *corev1.Node, _ int) (string, bool) {
		return node.Name, node.Spec.Unschedulable && node.DeletionTimestamp == nil
	})
}

// allCheap is where the families lever takes roomy.
const allCheap = "map[c6a.xlarge:4]"

func (s *simulated) assertTypes(want string) {
	s.t.Helper()
	got := lo.CountValuesBy(s.workNodes(), func(node *corev1.Node) string { return node.Labels[corev1.LabelInstanceTypeStable] })
	if fmt.Sprint(got) != want {
		s.t.Errorf("the pool runs %v, and should run %s", got, want)
	}
}

func (s *simulated) startBarePod(name, node string) {
	pod := s.podsNamed("web")[0].DeepCopy()
	pod.Spec.NodeName = node
	pod.ObjectMeta, pod.Status, pod.Spec.Containers[0].Resources = metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}, corev1.PodStatus{}, corev1.ResourceRequirements{}
	must(s.Connect().Kube.CoreV1().Pods(pod.Namespace).Create(s.t.Context(), pod, metav1.CreateOptions{}))
}

func exportedPool(p *plan.Plan, name string) *karpv1.NodePool {
	found, _ := lo.Find(p.AllObjectsAfter(plan.Finalize), func(o plan.Object) bool { return o.String() == "NodePool/"+name })
	return lo.CoalesceOrEmpty(found.NodePool, &karpv1.NodePool{})
}

func TestATuningIsARoundOfItsOwn(t *testing.T) {
	newScene(t, roomy(), byCordon).play(t, func(s *simulated) {
		migration := s.planTuning("")
		tuning := s.plan
		s.refused(through(planfile.Calm), "NodePool/work does not exist")
		s.plan = migration
		s.run(through(plan.Drain))
		s.plan = tuning
		s.refused(through(planfile.Calm), "round 1, of work, is under way")
		s.plan = migration
		s.run(through(plan.Finalize))
		before := s.poolFacts()

		s.plan = tuning
		s.run(onlyPhase(planfile.Tune))
		s.plan = migration
		s.refused(onlyPhase(plan.Retire), "round 2, a tuning, is under way")
		s.plan = tuning
		s.run(through(planfile.Calm))
		s.assertTuned(tuning)
		s.assertLeft()
		if v := s.assertWorse(); !v.Tuning || v.Result != verification.Pass || v.Fleets[0].Group != "work" || *v.Total.Now.Nodes != 4 {
			s.t.Errorf("verify has %s", asJSON(v))
		}
		if changes := must(migrate.DiffSaved(s.t.Context(), tuning, s.Snapshot(), "")); len(changes) > 0 {
			s.t.Errorf("against saved files, the tuning still has %v", changeLines(changes))
		}

		s.plan = migration
		s.assertLeft(plan.Retire)
		s.refused(backTo(""), "first roll back round 2, a tuning")
		s.plan = tuning
		s.refused(backTo(planfile.Tune), "undone whole")
		s.run(backTo(""))
		s.assertPools(before)
		s.plan = migration
		s.run(backTo(""))
		if pools := s.poolFacts(); len(pools) > 0 || s.runsOnKarpenter() {
			s.t.Errorf("the migration's rollback has left %v", pools)
		}
	})
}

func TestATuningOutlastsLaterPlans(t *testing.T) {
	c := roomy()
	c.AddGroup(fixtures.Group{Name: "later", Nodes: 1, Zones: []string{"us-east-1a"}, Taints: []corev1.Taint{{Key: "later", Effect: corev1.TaintEffectNoSchedule}}})
	newScene(t, c, byCordon+"only: [work]\n").play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		before := s.poolFacts()["work"]
		first := s.planTuning("only: [work]\noptimize: {arm64: [Deployment/default/web]}", "families", "arm64")
		tuning := s.plan
		s.run(through(planfile.Calm))
		carries := func() {
			s.t.Helper()
			s.assertTuned(tuning)
			for _, name := range []string{"work", "work-arm64"} {
				if got, want := asJSON(exportedPool(s.plan, name).Spec), asJSON(s.livePool(name).Spec); got != want {
					s.t.Errorf("the plan exports %s as\n%s\nand it is\n%s", name, got, want)
				}
			}
		}
		s.planAgain()
		s.assertLeft(plan.Retire)
		carries()

		s.replanWith(byCordon)
		s.run(through(plan.Finalize))
		carries()
		s.assertWorse()
		s.run(backTo(""))
		s.assertTuned(tuning)

		s.plan = first
		s.run(onlyPhase(plan.Retire))
		s.assertTuned(tuning)
		s.plan = tuning
		s.run(backTo(""))
		s.assertPools(facts{"work": before})
	})
}

func TestTuningsOfAClusterThatNoPlanMigrated(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.run(onlyPhase(plan.Retire))
		s.deleteJournal()
		s.commitToPool("work", `{"metadata":{"labels":null,"annotations":null}}`)
		before := s.poolFacts()
		s.planTuning("", "sizes")
		first := s.plan
		s.run(through(planfile.Calm))
		if !s.said("no plan made NodePool/work") {
			s.t.Error("it should say that the pool's source needs the change")
		}
		once := s.poolFacts()
		s.planTuning("optimize: {consolidateAfter: 1h}", "families")
		s.run(through(planfile.Calm))
		s.assertTuned(s.plan)
		second := s.plan
		s.plan = first
		s.assertLeft()
		s.refused(backTo(""), "first roll back round 2")
		s.plan = second
		s.run(backTo(""))
		s.assertPools(once)
		s.plan = first
		s.run(backTo(""))
		s.assertPools(before)
	})
}

func TestATuningIsStaleOnlyForWhatItChanges(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning("optimize: {consolidateAfter: 15m}")
		s.commitToPool("work", `{"spec":{"disruption":{"consolidateAfter":"7m"},"weight":77}}`)
		s.refused(through(planfile.Calm), "stale plan: someone has changed the consolidateAfter of NodePool/work")
		s.commitToPool("work", `{"spec":{"disruption":{"consolidateAfter":"600s"}}}`)
		s.run(through(planfile.Calm))
		s.commitToPool("work", `{"spec":{"disruption":{"consolidateAfter":"2h"}}}`)
		s.assertLeft()
		s.run(backTo(""))
		if pool := s.livePool("work"); *pool.Spec.Weight != 77 || *pool.Spec.Disruption.ConsolidateAfter.Duration != 10*time.Minute {
			s.t.Errorf("the weight should stay, and the delay go back: %s", asJSON(pool.Spec))
		}
	})
}

func TestATuningsRollbackShieldsWhatDriftWouldHarm(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning("consent: [{allow: evict-bare-pod, subject: Pod/default/spare}]")
		s.run(through(planfile.Calm))
		s.startBarePod("debug", s.workNodes()[0].Name)
		s.startBarePod("spare", s.workNodes()[1].Name)
		if asked := s.proposalsOf(backTo("")); asked[0].Drifts != 4 || !slices.Equal(s.shielded(), []string{"debug"}) {
			s.t.Errorf("it told of %d drifted nodes, and shields %v", asked[0].Drifts, s.shielded())
		}
	})
	afterFinalize(t, func(s *simulated) {
		s.commitToPool("work", `{"spec":{"disruption":{"budgets":[{"nodes":"100%"}]}}}`)
		s.planTuning("pace: {batchNodes: 2}")
		s.run(through(planfile.Calm))
		if asked := s.proposalsOf(backTo("")); asked[0].Drifts != 0 || len(s.shielded()) != 4 || !s.said("these drifted nodes are held") {
			s.t.Errorf("a budget of 100%% would replace all four nodes at once, and it shields %v", s.shielded())
		}
		s.assertWorse()
	})
}

func TestAPoolThatHasAnOwnerIsTunedByCommits(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.handToHelm()
		before, migration, commits := s.poolFacts(), s.planTuning(""), 0
		operator := s.Connect()
		operator.After = func(write string) {
			if strings.Contains(write, "nodepools") {
				s.t.Errorf("Helm has that, and the write is %q", write)
			}
		}
		committing := migrate.Options{Timeout: time.Minute, Observe: func(e migrate.Event) {
			if _, patch, asks := strings.Cut(e.Message, "merge patch to NodePool/work: "); asks && e.Level == migrate.LevelRequest {
				commits++
				time.AfterFunc(2*time.Minute, func() { s.commitToPool("work", patch) })
			}
		}}
		s.expectAt(time.Minute, "no node is touched before the commit", func() bool { return len(s.cordoned()) == 0 && len(s.workNodes()) == 4 })
		s.mustRunAs(operator, committing, through(planfile.Calm))
		tuning := s.plan
		s.assertTuned(tuning)
		s.assertTypes(allCheap)

		s.plan = migration
		s.planAgain()
		s.assertLeft(plan.Retire)
		if got, want := asJSON(exportedPool(s.plan, "work").Spec), asJSON(s.livePool("work").Spec); got != want {
			s.t.Errorf("a new plan exports\n%s\nand the pool is\n%s", got, want)
		}

		s.plan = tuning
		s.mustRunAs(operator, committing, backTo(""))
		if s.assertPools(before); commits != 3 {
			s.t.Errorf("it asked for %d commits", commits)
		}
	})
}

const onGraviton = "optimize: {arm64: [Deployment/default/web]}"

func TestANewPoolStaysWhileAWorkloadSelectsIt(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		before := s.poolFacts()
		s.planTuning(onGraviton, "arm64")
		s.run(through(planfile.Calm))
		if !s.said("In the source of Deployment/default/web, add") {
			s.t.Error("it should ask for the workload's toleration and selector")
		}
		// Paused, since the simulation has no such nodes.
		s.mergeIntoDeployment("default", "web", `{"spec":{"paused":true,"template":{"spec":`+s.plan.Tuning.Diversions[0].Patch()+`}}}`)
		s.mergeIntoDeployment("default", "web", `{"spec":{"template":{"spec":{"tolerations":[{"operator":"Exists"}]}}}}`)
		err := s.runAs(s.Connect(), migrate.Options{}, backTo(""))
		if s.failedWith(err, "Deployment/default/web keeps NodePool work-arm64"); s.poolFacts()["work"] != before["work"] || s.livePool("work-arm64") == nil {
			s.t.Errorf("the one pool should be restored, and the other stay: %v", s.poolFacts())
		}
		s.assertWorse("leftovers Rollback/latest")
		s.mergeIntoDeployment("default", "web", `{"spec":{"template":{"spec":{"nodeSelector":{"karpenter-migrate/arm64":null}}}}}`)
		s.run(backTo(""))
		s.assertPools(before)
	})
}

func TestSweepOfATuning(t *testing.T) {
	sc := newScene(t, roomy(), byCordon)
	var before facts
	var tuning *plan.Plan
	var forward, backward []interruption
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Retire))
		before = s.poolFacts()
		s.planTuning(onGraviton, "families", "arm64")
		tuning = s.plan
		forward, backward = s.interruptions(through(planfile.Calm)), s.interruptions(backTo(""))
	})
	for _, write := range []string{"create nodepools", "patch nodepools", "eviction", "delete nodeclaims", "delete nodepools"} {
		if !slices.ContainsFunc(slices.Concat(forward, backward), func(point interruption) bool { return strings.Contains(point.name, write) }) {
			t.Errorf("the tuning never makes the write %q, so the sweep would not cover it", write)
		}
	}
	rollBack := func(s *simulated, _ interruption) {
		s.plan = tuning
		s.run(backTo(""))
		if s.assertPools(before); len(s.cordoned()) > 0 || s.statusNow().Rounds != 1 {
			s.t.Errorf("the round is not gone, or %v are cordoned", s.cordoned())
		}
	}
	sc.sweep(t, forward, recoveries{"rollback": rollBack, "resume": func(s *simulated, _ interruption) {
		s.plan = tuning
		s.run(through(planfile.Calm))
		s.assertTuned(s.plan)
		s.assertTypes(allCheap)
		s.assertWorse()
	}})
	sc.sweep(t, backward, recoveries{"finish the rollback": rollBack})
}
