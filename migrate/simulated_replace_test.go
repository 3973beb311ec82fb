package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/gate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// These are of the nodes that a tuning replaces. The watcher holds each to the rules of a drain.

const nodeByNode = "pace: {batchNodes: 1}"

// tuneMeanwhile applies the tuning, and calls meanwhile just after its first write of that kind.
func (s *simulated) tuneMeanwhile(write string, meanwhile func()) error {
	operator, called := s.Connect(), false
	operator.After = func(made string) {
		if strings.Contains(made, write) && !called {
			called = true
			meanwhile()
		}
	}
	return s.runAs(operator, migrate.Options{}, through(planfile.Calm))
}

// untuned counts roomy's nodes of the type that it began with.
func (s *simulated) untuned() int {
	return lo.CountBy(s.workNodes(), func(node *corev1.Node) bool { return node.Labels[corev1.LabelInstanceTypeStable] == "m6i.xlarge" })
}

func (s *simulated) assertSaid(phrases ...string) {
	s.t.Helper()
	for _, phrase := range phrases {
		if !s.said(phrase) {
			s.t.Errorf("it should say %q", phrase)
		}
	}
}

func TestATuningReachesItsForecastOnGeneratedClusters(t *testing.T) {
	for _, seed := range []uint64{3, 4, 5, 6} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			start := must(fixtures.Large(seed, 12, 130, 4))
			// The simulation's scheduler knows no topology spread. The sandbox has the real one.
			k := &start.Kubernetes
			specs := slices.Concat(
				lo.Map(k.Pods, func(pod *corev1.Pod, _ int) *corev1.PodSpec { return &pod.Spec }),
				lo.Map(k.ReplicaSets, func(set *appsv1.ReplicaSet, _ int) *corev1.PodSpec { return &set.Spec.Template.Spec }),
				lo.Map(workload.Index(k).All, func(w *workload.Workload, _ int) *corev1.PodSpec { return &w.Template.Spec }),
			)
			for _, spec := range specs {
				spec.TopologySpreadConstraints = nil
			}
			const settings = byCordon + "consent: [{allow: downtime, subject: '*/*/*'}]\n"
			sc := scene{start: start, plan: planned(t, start, settings), settings: settings}
			for _, w := range sc.plan.Workloads {
				sc.consented = append(sc.consented, lo.Ternary(w.Move == workload.Restart, w.Ref.String(), ""))
			}
			sc.play(t, func(s *simulated) {
				s.run(through(plan.Finalize))
				s.planTuning("", "sizes", "families")
				s.run(through(planfile.Calm))
				now := lo.GroupBy(s.settled().Kubernetes.Nodes, func(*corev1.Node) string { return "" })
				fleets, _ := plan.PriceNodes(s.plan, now)
				before, predicted, cost := *s.plan.Forecast.Today.HourlyUSD, *s.plan.Forecast.Consolidated.HourlyUSD, *fleets[""].HourlyUSD
				if s.t.Logf("from $%.2f/h to $%.2f/h, and $%.2f/h was predicted", before, cost, predicted); cost >= before || math.Abs(cost/predicted-1) > 0.05 {
					s.t.Error("that is no saving within 5% of the prediction")
				}
				s.assertTuned(s.plan)
			})
		})
	}
}

func TestATuningGoesByThePodsThatRunThen(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning("")
		s.setReplicas("default", "web", 4)
		s.run(through(planfile.Calm))
		s.assertTypes("map[c6a.xlarge:2]")
	})
}

func TestASingleReplicaIsTunedWithNoDowntime(t *testing.T) {
	c := roomy()
	c.AddDeployment(onWork("admin", 1, "100m"))
	c.AddStatefulSet(onWork("db", 1, "100m"), "")
	sc := newScene(t, c, byCordon+"consent: [{allow: downtime, subject: StatefulSet/default/db}]")
	sc.consented = []string{"StatefulSet/default/db"}
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		db := s.podsNamed("db")[0]
		s.planTuning("")
		s.run(through(planfile.Calm))
		if s.assertTypes("map[c6a.xlarge:3 m6i.xlarge:1]"); s.podsNamed("db")[0].UID != db.UID {
			s.t.Error("the tuning had no consent to restart the database")
		}
		admin := s.podsNamed("admin")[0]
		s.run(backTo(""))
		if s.assertWorse(); s.podsNamed("admin")[0].UID != admin.UID {
			s.t.Error("the rollback has restarted a pod")
		}
	})
}

func TestATuningWaitsForWorkWhileTheOtherNodesGo(t *testing.T) {
	for jobTimeout, want := range map[string]string{"1h": allCheap, "5m": "map[c6a.xlarge:3 m6i.xlarge:1]"} {
		afterFinalize(t, func(s *simulated) {
			host := s.workNodes()[0].Name
			s.startJobOn(host, onWork("", 0, "").Tolerations...)
			s.planTuning("pace: {batchNodes: 1, jobTimeout: " + jobTimeout + "}")
			s.expectAt(simulation.JobRun/2, "the others have been replaced", func() bool { return s.untuned() == 1 })
			s.run(through(planfile.Calm))
			if s.assertTuned(s.plan); want != allCheap {
				s.assertSaid("node " + host + " is kept, since pod default/backfill-1")
				time.Sleep(simulation.JobRun / 2)
			}
			s.assertTypes(want)
		})
	}
}

func TestANodeThatBecomesBlockedIsKept(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning(nodeByNode)
		var host string
		err := s.tuneMeanwhile("/eviction", func() {
			host = s.cordoned()[0]
			s.startBarePod("debug", host)
		})
		if err != nil {
			s.t.Fatal(err)
		}
		s.assertSaid("node " + host + " is kept, since pod default/debug")
		s.assertTuned(s.plan)
	})
}

func TestAnUnwellWorkloadKeepsItsNodesAndStopsNothing(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning("")
		s.allowDisruptions("web", "0")
		s.run(through(planfile.Calm))
		s.assertSaid("less than half of the saving")
		s.assertTypes("map[m6i.xlarge:4]")
	})
}

func TestATuningStopsWhenPodsDoNotStartOnTheNewNodes(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning(nodeByNode)
		fix := s.NeverReady(func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, "web") && !workload.IsReady(pod) })
		for range 2 {
			s.failedWith(s.runAs(s.Connect(), migrate.Options{}, through(planfile.Calm)), "no progress", "Deployment/default/web has 6 of 8")
			s.assertTypes("map[c6a.xlarge:1 m6i.xlarge:4]")
		}
		fix()
		s.run(through(planfile.Calm))
		s.assertTypes(allCheap)
	})
}

func TestNothingIsEvictedUntilTheRoomHasCome(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning(nodeByNode)
		// The first new node is too small for both pods, as when it has a DaemonSet that no other has.
		s.Misboot(func(node *corev1.Node) { node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("1") })
		before := s.podsNamed("web")
		err := s.runAs(s.Connect(), migrate.Options{}, through(planfile.Tune))
		if s.assertSaid("that batch is called off"); len(s.cordoned()) > 0 || asJSON(s.podsNamed("web")) != asJSON(before) {
			s.t.Errorf("it ended with %v, has left %v cordoned, or has moved a pod", err, s.cordoned())
		}
	})
}

func TestATuningStopsWhenNoNodeComes(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning(nodeByNode)
		err := s.tuneMeanwhile("patch nodes", func() { s.setReplicas("kube-system", "karpenter", 0) })
		if s.assertSaid("that batch is called off, since no node of NodePool work in us-east-1a is ready"); len(s.cordoned()) > 0 {
			s.t.Errorf("it has left %v cordoned", s.cordoned())
		}
		s.failedWith(err, "no node of NodePool work", "Karpenter's controller has no ready pod")

		s.setReplicas("kube-system", "karpenter", 2)
		time.Sleep(time.Minute)
		s.failedWith(s.tuneMeanwhile("patch nodes", func() { s.setReplicas("kube-system", "karpenter", 0) }), "calm: refused")
		s.assertSaid("Phase tune is done")
	})
}

func TestATuningNeedsTheInstanceTypes(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning("")
		operator := s.Connect()
		operator.Denied = []string{"ec2:DescribeInstanceTypes"}
		s.failedWith(s.runAs(operator, migrate.Options{}, through(planfile.Calm)), "refused before any change", "could not read instance types", "grant ec2:DescribeInstanceTypes")
	})
}

func TestTunedNodesLeaveTheirLoadBalancersFirst(t *testing.T) {
	c := roomy()
	service := addBalancer(c, "web", corev1.ServiceExternalTrafficPolicyLocal)
	newScene(t, c, byCordon).play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		s.planTuning("")
		s.mustRunAs(s.behind(service, 2), migrate.Options{}, through(planfile.Calm))
		s.assertTypes(allCheap)
	})
}

type shutsForAnHour time.Time

func (c shutsForAnHour) NextOpen(now time.Time) time.Time {
	closes := time.Time(c)
	return lo.Ternary(now.Before(closes), now, lo.Latest(now, closes.Add(time.Hour)))
}

func TestWhatKeepsATuningFromItsNextBatch(t *testing.T) {
	const pause = 30 * time.Minute
	for name, prepare := range map[string]func(*simulated) gate.Set{
		"a window": func(s *simulated) gate.Set {
			s.planTuning(nodeByNode)
			return gate.Set{Windows: shutsForAnHour(time.Now().Add(10 * time.Second))}
		},
		"quiet hours": func(s *simulated) gate.Set {
			s.planTuning(fmt.Sprintf("%s\noptimize: {quietHours: [{schedule: %q, duration: 1h}]}", nodeByNode, time.Now().UTC().Format("4 15 * * *")))
			return gate.Set{}
		},
	} {
		afterFinalize(t, func(s *simulated) {
			gates := prepare(s)
			s.expectAt(pause, name+" leaves old nodes, and none cordoned", func() bool { return len(s.cordoned()) == 0 && s.untuned() > 0 })
			took := s.mustRunAs(s.Connect(), migrate.Options{}, func(s *simulated, m *migrate.Migration) error {
				m.UseGates(gates)
				return through(planfile.Calm)(s, m)
			})
			if s.assertTypes(allCheap); took < pause {
				s.t.Errorf("with %s it took only %s", name, took)
			}
		})
	}
}

func TestAGateRollsATuningBackAfterItsFirstBatch(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		before := s.poolFacts()
		s.planTuning(nodeByNode)
		s.forgetEvents()
		s.gates = []gate.Gate{errorRate(gate.Rollback, failsIf(func(gate.Occasion) bool { return s.said("draining 1 now") }))}
		err := s.runAs(s.Connect(), migrate.Options{}, through(planfile.Calm))
		if s.failedWith(err, "gate errors failed", "the tuning has been rolled back"); !errors.Is(err, migrate.ErrRolledBack) || len(s.cordoned()) > 0 {
			s.t.Errorf("%v is no ErrRolledBack, or %v are cordoned", err, s.cordoned())
		}
		s.assertPools(before)
		if old := s.untuned(); old != 3 {
			s.t.Errorf("%d of the four old nodes are left", old)
		}
	})
}

func TestAnInterruptedTuningUncordonsWhatItHasNotBegun(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning("")
		theirs := s.workNodes()[0].Name
		s.patchNode(theirs, `{"spec":{"unschedulable":true}}`)
		ctx, interrupt := context.WithCancel(s.t.Context())
		operator := s.Connect()
		operator.After = func(write string) {
			if strings.HasPrefix(write, "create pods") {
				interrupt()
			}
		}
		s.failedWith(s.runAs(operator, migrate.Options{}, func(_ *simulated, m *migrate.Migration) error { return m.Apply(ctx, migrate.Request{}) }), "canceled")
		if !slices.Equal(s.cordoned(), []string{theirs}) {
			s.t.Errorf("%v are cordoned, and only %s should be", s.cordoned(), theirs)
		}
		s.run(through(planfile.Calm))
		if node := s.nodeNamed(theirs); node == nil || cluster.IsCordoned(node) || !node.Spec.Unschedulable {
			s.t.Error("a node that someone else has cordoned should be left alone")
		}
	})
}

func TestWorkThatIsCutShortHasRoomKeptForWhatFollows(t *testing.T) {
	sc := newScene(t, roomy(), byCordon)
	sc.consented = []string{"Pod/default/task"}
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		task := fixtures.NewCluster("task").AddPod(onWork("task", 1, "100m"))
		task.UID, task.Spec.NodeName, task.Spec.RestartPolicy = "", s.workNodes()[0].Name, corev1.RestartPolicyNever
		task.Annotations = map[string]string{workload.SafeToEvict: "on-completion"}
		must(s.Connect().Kube.CoreV1().Pods("default").Create(s.t.Context(), task, metav1.CreateOptions{}))
		s.planTuning("consent: [{allow: interrupt-job, subject: Pod/default/task}]")

		var held bool
		var stopped time.Time
		operator := s.Connect()
		operator.After = func(write string) {
			if strings.HasSuffix(write, "/task/eviction") {
				stopped = time.Now()
			}
			held = held || slices.ContainsFunc(s.Snapshot().Kubernetes.Pods, func(pod *corev1.Pod) bool {
				return pod.Annotations["karpenter-migrate/stands-for"] == "default/task"
			})
		}
		s.mustRunAs(operator, migrate.Options{}, through(planfile.Calm))
		if s.assertTypes(allCheap); !held || stopped.IsZero() || time.Since(stopped) < 30*time.Second {
			s.t.Errorf("room was held: %t; the last search was %s after its eviction", held, time.Since(stopped))
		}
	})
}
