package migrate_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/verification"
)

// pastPatience outlasts the time that verify gives a pod, or a node.
const pastPatience = 11 * time.Minute

// served has a Service before api, and a DaemonSet that selects the group's nodes.
func served() *fixtures.Cluster {
	c := fixtures.NewCluster("served")
	c.Kubernetes.DaemonSets = c.Kubernetes.DaemonSets[:1]
	c.AddSystemGroup()
	team := map[string]string{"team": "apps"}
	c.AddGroup(fixtures.Group{Name: "apps", Nodes: 2, Max: 8, Zones: []string{"us-east-1a"}, Labels: team})
	c.AddDaemonSet(fixtures.Workload{Name: "logs", NodeSelector: team})
	c.AddDeployment(fixtures.Workload{Name: "web", Replicas: 4, Group: "apps", SafeToEvict: "false"})
	c.AddDeployment(fixtures.Workload{Name: "api", Replicas: 3, Group: "apps"})
	c.AddDeployment(fixtures.Workload{Name: "plain", Replicas: 2, Group: "apps"})
	c.AddStatefulSet(fixtures.Workload{Name: "queue", Replicas: 2, Group: "apps"}, "")
	c.Kubernetes.Services = append(c.Kubernetes.Services, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "api"},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app.kubernetes.io/name": "api"}},
	})
	return c
}

func (s *simulated) verifyAs(operator *simulation.Operator) (v *verification.Report) {
	s.t.Helper()
	operator.After = func(write string) { s.t.Errorf("verify made the write %q", write) }
	err := s.runAs(operator, migrate.Options{}, func(_ *simulated, m *migrate.Migration) (err error) {
		v, err = m.Verify(s.t.Context())
		return err
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return v
}

func (s *simulated) verify() *verification.Report { s.t.Helper(); return s.verifyAs(s.Connect()) }

// itemsOf lists, as "check subject", the items that have the result.
func itemsOf(v *verification.Report, result verification.Result) (items []string) {
	for _, check := range v.Checks {
		for _, item := range check.Items {
			if item.Result == result {
				items = append(items, check.Name+" "+item.Subject)
			}
		}
	}
	return items
}

func checksThatAre(result verification.Result, v *verification.Report) []string {
	return lo.FilterMap(v.Checks, func(check verification.Check, _ int) (string, bool) { return check.Name, check.Result == result })
}

// assertWorse expects exactly these items to be worse, and with none a full pass.
func (s *simulated) assertWorse(want ...string) *verification.Report {
	s.t.Helper()
	v := s.verify()
	result := lo.Ternary(len(want) == 0, verification.Pass, verification.Worse)
	if diff := cmp.Diff(want, itemsOf(v, verification.Worse)); diff != "" || v.Result != result {
		s.t.Errorf("the result is %s, and what is worse differs (-want +got):\n%s\n%s", v.Result, diff, asJSON(v))
	}
	return v
}

// assertNothingLost is for any run's end. It leaves out zones, for which the simulation's scheduler does not care.
func (s *simulated) assertNothingLost() {
	s.t.Helper()
	v := s.verify()
	if worse := lo.Without(checksThatAre(verification.Worse, v), "zones"); len(worse) > 0 || strings.Contains(v.NoBaseline, "damaged") {
		s.t.Errorf("verify fails: %s", asJSON(v))
	}
}

func (s *simulated) patchNode(name, patch string) {
	must(s.Connect().Kube.CoreV1().Nodes().Patch(s.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}

func (s *simulated) podsNamed(name string) []*corev1.Pod {
	return lo.Filter(s.Snapshot().Kubernetes.Pods, func(pod *corev1.Pod, _ int) bool { return named(name)(pod) })
}

// restarted reports that the container of the workload's first pod has just restarted, and how often.
func (s *simulated) restarted(name string, times int32) {
	pod := s.podsNamed(name)[0]
	status := corev1.ContainerStatus{Name: name, RestartCount: times, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}}
	patch := fmt.Sprintf(`{"status":{"startTime":%s,"containerStatuses":[%s]}}`, asJSON(metav1.NewTime(time.Now().Add(-time.Hour))), asJSON(status))
	must(s.Connect().Kube.CoreV1().Pods(pod.Namespace).Patch(s.t.Context(), pod.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status"))
}

// replacementCrashes deletes a pod, and has the next one wait to be restarted once more.
func (s *simulated) replacementCrashes(name string, times int32) {
	pods := s.Connect().Kube.CoreV1().Pods("default")
	s.CrashLoop(named(name))
	lo.Must0(pods.Delete(s.t.Context(), s.podsNamed(name)[0].Name, metav1.DeleteOptions{}))
	time.Sleep(time.Minute)
	pod, _ := lo.Find(s.podsNamed(name), run.Fails)
	patch := fmt.Sprintf(`[{"op":"replace","path":"/status/containerStatuses/0/restartCount","value":%d}]`, times)
	must(pods.Patch(s.t.Context(), pod.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{}, "status"))
}

func TestVerifyPassesAtEveryStageOfACleanMigration(t *testing.T) {
	t.Parallel()
	newScene(t, everyStep(), standbyConfig).play(t, func(s *simulated) {
		if v := s.verify(); v.Result != verification.Unknown || v.State != "nothing is applied" || !v.Baseline.IsZero() {
			t.Errorf("before any apply: %s", asJSON(v))
		}
		var baselines []time.Time
		for _, last := range []string{plan.Finalize, plan.Retire} {
			began := time.Now().Truncate(time.Second)
			for _, phase := range s.plan.Phases[:s.plan.PhaseIndex(last)+1] {
				s.run(through(phase.Name))
				s.assertWorse()
				time.Sleep(pastPatience)
				v := s.assertWorse()
				if baselines = append(baselines, v.Baseline); v.State != "after "+phase.Name || v.Baseline.Before(began) || v.Baseline.Sub(began) > time.Minute {
					t.Errorf("after %s the state is %q and the baseline is of %s; the round began at %s", phase.Name, v.State, v.Baseline, began)
				}
			}
			if last == plan.Finalize {
				s.run(backTo(""))
				s.assertWorse()
				time.Sleep(pastPatience)
				if v := s.assertWorse(); !v.Baseline.Equal(baselines[0]) || !strings.HasPrefix(v.State, "rolled back") {
					t.Errorf("after the rollback: %s", asJSON(v))
				}
			}
		}
		if got := len(lo.Uniq(baselines)); got != 2 {
			t.Errorf("each of the two attempts should have one baseline, and there were %d", got)
		}
	})
}

func TestVerifySetsNodesAndCostBesideTheForecast(t *testing.T) {
	t.Parallel()
	start := must(served().Snapshot())
	instanceType := start.Kubernetes.Nodes[0].Labels[corev1.LabelInstanceTypeStable]
	start.Prices = []snapshot.Price{{InstanceType: instanceType, OnDemand: 7}}
	scene{start: start, plan: planned(t, start, "")}.play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		v, foreseen := s.assertWorse(), s.plan.Forecast
		if asJSON(v.Total.Before) != asJSON(foreseen.Today) || *v.Total.Before.HourlyUSD < 7 || asJSON(v.Total.LikeForLike) != asJSON(foreseen.LikeForLike) {
			t.Errorf("the total is %s, and the plan has %s", asJSON(v.Total), asJSON(foreseen.Outlook))
		}
		nodes := s.Snapshot().Kubernetes.Nodes
		pooled := lo.CountBy(nodes, func(node *corev1.Node) bool { return node.Labels[karpv1.NodePoolLabelKey] != "" })
		if apps := v.Fleets[0]; apps.Group != "apps" || *apps.Before.Nodes != 2 || *apps.Now.Nodes != pooled || *v.Total.Now.Nodes != len(nodes) {
			t.Errorf("with %d nodes, %d of them Karpenter's, the fleets are %s", len(nodes), pooled, asJSON(v.Fleets))
		}
	})
}

func TestVerifyNamesWhatIsWorseAndNothingElse(t *testing.T) {
	t.Parallel()
	sc := newScene(t, served(), "")
	var migrated *simulation.Moment
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		time.Sleep(pastPatience)
		migrated = s.Save()
	})
	const unplaceable = `{"spec":{"template":{"spec":{"nodeSelector":{"no":"where"}}}}}`
	for name, c := range map[string]struct {
		// happen returns the node that NODE stands for, if any.
		happen       func(*simulated) string
		worse, notes []string
		says         string
	}{
		"a replica stays unready": {
			happen: func(s *simulated) string { s.sicken("api", anyPod); time.Sleep(pastPatience); return "" },
			worse:  []string{"replicas Deployment/default/api", "services Service/default/api"}, says: "2 of 3 pods are ready, and 3 of 3 were",
		},
		"a replica has been unready for three minutes": {
			happen: func(s *simulated) string { s.sicken("api", anyPod); return "" },
			notes:  []string{"replicas Deployment/default/api"}, says: "too early to tell",
		},
		"a quota refuses a replacement": {
			happen: func(s *simulated) string {
				s.limitPods("default", "1")
				lo.Must0(s.Connect().Kube.CoreV1().Pods("default").Delete(s.t.Context(), s.podsNamed("plain")[0].Name, metav1.DeleteOptions{}))
				time.Sleep(time.Minute)
				return ""
			},
			worse: []string{"replicas Deployment/default/plain"}, says: "exceeded quota",
		},
		"a new pod has crashed once": {
			happen: func(s *simulated) string { s.replacementCrashes("plain", 1); return "" },
			notes:  []string{"replicas Deployment/default/plain"}, says: "too early to tell",
		},
		"a new pod has crashed three times": {
			happen: func(s *simulated) string { s.replacementCrashes("plain", 3); return "" },
			worse:  []string{"replicas Deployment/default/plain", "restarts Deployment/default/plain"},
		},
		"a DaemonSet crashes on a node that has just joined": {
			happen: func(s *simulated) string {
				s.CrashLoop(named("logs"))
				s.patchDeployment("plain", `{"spec":{"replicas":40}}`)
				if !slices.ContainsFunc(s.podsNamed("logs"), run.Fails) {
					s.t.Error("a node should have joined")
				}
				return ""
			},
		},
		"a quota refuses a scale-up": {
			happen: func(s *simulated) string {
				s.limitPods("default", "1")
				s.patchDeployment("plain", `{"spec":{"replicas":3}}`)
				return ""
			},
			notes: []string{"replicas Deployment/default/plain"}, says: "exceeded quota",
		},
		"owners scale down and delete": {
			happen: func(s *simulated) string {
				s.patchDeployment("api", `{"spec":{"replicas":0}}`)
				s.patchDeployment("web", `{"spec":{"replicas":2}}`)
				s.deleteDeployment("plain")
				time.Sleep(pastPatience)
				return ""
			},
			says: "1 gone",
		},
		"a new workload does not start": {
			happen: func(s *simulated) string {
				s.deployCopy("plain", "fresh", func(d *appsv1.Deployment) { d.Spec.Template.Spec.NodeSelector = map[string]string{"no": "where"} })
				time.Sleep(pastPatience)
				return ""
			},
			notes: []string{"replicas Deployment/default/fresh", "pending Deployment/default/fresh"},
		},
		"a release is slow": {
			happen: func(s *simulated) string { s.shipBadRelease("web"); time.Sleep(4 * time.Minute); return "" },
			notes:  []string{"replicas Deployment/default/web"},
		},
		"a release does not start, and costs a replica": {
			happen: func(s *simulated) string { s.shipBadRelease("web"); time.Sleep(pastPatience); return "" },
			worse:  []string{"replicas Deployment/default/web"}, says: "stuck on a release",
		},
		"a release does not start, and the last one serves": {
			happen: func(s *simulated) string { s.shipBadRelease("plain"); time.Sleep(pastPatience); return "" },
			notes:  []string{"replicas Deployment/default/plain"},
		},
		"a pod has been Pending for three minutes": {
			happen: func(s *simulated) string { s.patchDeployment("plain", unplaceable); return "" },
		},
		"a pod stays Pending": {
			happen: func(s *simulated) string {
				s.patchDeployment("plain", unplaceable)
				time.Sleep(pastPatience)
				return ""
			},
			worse: []string{"pending Deployment/default/plain"}, notes: []string{"replicas Deployment/default/plain"},
		},
		"a pod has restarted twice": {happen: func(s *simulated) string { s.restarted("queue", 2); return "" }},
		"a pod keeps restarting": {
			happen: func(s *simulated) string { s.restarted("queue", 6); return "" },
			worse:  []string{"restarts StatefulSet/default/queue"}, says: "has had 6 restarts",
		},
		"a pod stopped restarting an hour ago": {happen: func(s *simulated) string { s.restarted("queue", 6); time.Sleep(time.Hour); return "" }},
		"a DaemonSet's pod is down": {
			happen: func(s *simulated) string { s.sicken("logs", anyPod); time.Sleep(pastPatience); return "" },
			worse:  []string{"daemonsets DaemonSet/default/logs"},
		},
		"a DaemonSet does not select a new node": {
			happen: func(s *simulated) string {
				pod := s.podsNamed("logs")[0]
				node := pod.Spec.NodeName
				s.patchNode(node, `{"metadata":{"labels":{"team":null}}}`)
				lo.Must0(s.Connect().Kube.CoreV1().Pods("default").Delete(s.t.Context(), pod.Name, metav1.DeleteOptions{}))
				time.Sleep(time.Minute)
				return node
			},
			worse: []string{"daemonsets DaemonSet/default/logs"}, says: "it does not select NODE of NodePool/apps",
		},
		"its owner takes a DaemonSet off the nodes": {
			happen: func(s *simulated) string {
				must(s.Connect().Kube.AppsV1().DaemonSets("default").Patch(s.t.Context(), "logs", types.MergePatchType, []byte(unplaceable), metav1.PatchOptions{}))
				time.Sleep(pastPatience)
				return ""
			},
		},
		"a Service selects nothing": {
			happen: func(s *simulated) string {
				must(s.Connect().Kube.CoreV1().Services("default").Patch(s.t.Context(), "api", types.MergePatchType, []byte(`{"spec":{"selector":{"old":"label"}}}`), metav1.PatchOptions{}))
				return ""
			},
			worse: []string{"services Service/default/api"}, says: "0 ready endpoints, and it had 3",
		},
		"a node keeps a mark": {
			happen: func(s *simulated) string {
				node := s.podsNamed("api")[0].Spec.NodeName
				s.patchNode(node, `{"metadata":{"annotations":{"karpenter-migrate/kept":"true"}}}`)
				return node
			},
			worse: []string{"leftovers Node/NODE"}, says: "it still has karpenter-migrate/kept",
		},
		"a deploy brings the shift back": {
			happen: func(s *simulated) string {
				lo.Must0(s.Kubectl().Undo(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "api"}}))
				time.Sleep(time.Minute)
				return ""
			},
			worse: []string{"leftovers Deployment/default/api"},
		},
		"dear nodes, just after finalize": {happen: dearNodes, notes: []string{"cost NodeGroup/apps"}},
		"dear nodes, an hour later": {
			happen: func(s *simulated) string { time.Sleep(time.Hour); return dearNodes(s) },
			worse:  []string{"cost NodeGroup/apps"},
		},
		"more nodes for more pods": {
			happen: func(s *simulated) string {
				s.patchDeployment("plain", `{"spec":{"replicas":120}}`)
				if time.Sleep(time.Hour); *s.verify().Fleets[0].Now.Nodes < 5 {
					s.t.Error("the pool should have grown")
				}
				return ""
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sc.playFrom(t, migrated, func(s *simulated) {
				// The engine has finished, and what follows is the users' doing.
				s.watcher.Stop()
				node := strings.NewReplacer("NODE", c.happen(s))
				var worse []string
				for _, item := range c.worse {
					worse = append(worse, node.Replace(item))
				}
				v := s.assertWorse(worse...)
				if !slices.Equal(itemsOf(v, verification.Note), c.notes) || !strings.Contains(asJSON(v), node.Replace(c.says)) {
					t.Errorf("it should note %q and say %q: %s", c.notes, c.says, asJSON(v))
				}
			})
		})
	}
}

func dearNodes(s *simulated) string {
	for _, pod := range s.podsNamed("logs") {
		s.patchNode(pod.Spec.NodeName, `{"metadata":{"labels":{"`+corev1.LabelInstanceTypeStable+`":"m5.24xlarge"}}}`)
	}
	return ""
}

func TestWhatWasUnwellBeforeIsNoWorse(t *testing.T) {
	t.Parallel()
	newScene(t, served(), "").play(t, func(s *simulated) {
		s.sicken("api", anyPod)
		s.sicken("logs", anyPod)
		s.restarted("queue", 40)
		s.planAgain()
		s.run(through(plan.Protect))
		time.Sleep(pastPatience)
		s.restarted("queue", 50)
		want := []string{"replicas Deployment/default/api", "restarts StatefulSet/default/queue", "daemonsets DaemonSet/default/logs"}
		if got := itemsOf(s.assertWorse(), verification.Note); !slices.Equal(got, want) {
			t.Errorf("the notes are %q", got)
		}
		s.failProbe(s.podsNamed("api")[1])
		s.assertWorse("replicas Deployment/default/api", "services Service/default/api")
	})
}

func TestWhatWasUnwellIsNoWorseOnceItIsScaled(t *testing.T) {
	t.Parallel()
	c := served()
	c.AddDaemonSet(fixtures.Workload{Name: "plugin", Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}})
	c.AddStatefulSet(fixtures.Workload{Name: "store", Replicas: 4, Group: "apps"}, "")
	system := lo.Map(c.Nodes("system"), func(node *corev1.Node, _ int) string { return node.Name })
	newScene(t, c, "").play(t, func(s *simulated) {
		s.watcher.Stop()
		noDevice := func(pod *corev1.Pod) bool { return named("plugin")(pod) && !slices.Contains(system, pod.Spec.NodeName) }
		s.CrashLoop(noDevice)
		for _, pod := range s.podsNamed("plugin") {
			if noDevice(pod) {
				s.failProbe(pod)
			}
		}
		s.sicken("store", func(pod *corev1.Pod) bool { return pod.Name == "store-0" })
		time.Sleep(pastPatience)
		s.planAgain()
		s.run(through(plan.Protect))

		kube := s.Connect().Kube
		must(kube.AppsV1().StatefulSets("default").Patch(t.Context(), "store", types.MergePatchType, []byte(`{"spec":{"replicas":2}}`), metav1.PatchOptions{}))
		for _, name := range []string{"store-2", "store-3"} {
			_ = kube.CoreV1().Pods("default").Delete(t.Context(), name, metav1.DeleteOptions{}) // Its controller may have.
		}
		s.patchDeployment("plain", `{"spec":{"replicas":60}}`)
		time.Sleep(pastPatience)
		if v := s.assertWorse(); *v.Fleets[0].Now.Nodes < 3 ||
			!slices.Equal(itemsOf(v, verification.Note), []string{"replicas StatefulSet/default/store", "daemonsets DaemonSet/default/plugin"}) {
			t.Errorf("got %s", asJSON(v))
		}
		s.sicken("plugin", func(pod *corev1.Pod) bool { return pod.Spec.NodeName == system[0] })
		time.Sleep(pastPatience)
		s.assertWorse("daemonsets DaemonSet/default/plugin")
	})
}

func TestANodeThatClusterAutoscalerIsRemovingNeedsNoDaemonSet(t *testing.T) {
	t.Parallel()
	newScene(t, served(), "").play(t, func(s *simulated) {
		s.run(through(plan.Protect))
		s.watcher.Stop()
		time.Sleep(pastPatience)
		pod := s.podsNamed("logs")[0]
		s.patchNode(pod.Spec.NodeName, `{"spec":{"taints":[{"key":"ToBeDeletedByClusterAutoscaler","effect":"NoSchedule"}]}}`)
		lo.Must0(s.Connect().Kube.CoreV1().Pods("default").Delete(t.Context(), pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
		s.assertWorse()
		s.patchNode(pod.Spec.NodeName, `{"spec":{"taints":[{"key":"other","effect":"NoSchedule"}]}}`)
		s.assertWorse("daemonsets DaemonSet/default/logs")
	})
}

func TestADeployThatLandsInOneZoneIsWorseOnlyIfItHadNoOther(t *testing.T) {
	t.Parallel()
	c := fixtures.NewCluster("zones")
	c.Kubernetes.DaemonSets = c.Kubernetes.DaemonSets[:1]
	c.AddSystemGroup()
	team := map[string]string{"team": "apps"}
	c.AddGroup(fixtures.Group{Name: "apps", Nodes: 3, Min: 3, Labels: team})
	c.AddDeployment(fixtures.Workload{Name: "web", Replicas: 2, Group: "apps", NodeSelector: team})
	newScene(t, c, "").play(t, func(s *simulated) {
		s.run(through(plan.Protect))
		s.watcher.Stop()
		s.shipImage("web", "next")
		time.Sleep(pastPatience)
		const inOneZone = `{"metadata":{"labels":{"` + corev1.LabelTopologyZone + `":"us-east-1d"}}}`
		for _, pod := range s.podsNamed("web") {
			s.patchNode(pod.Spec.NodeName, inOneZone)
		}
		if notes := itemsOf(s.assertWorse(), verification.Note); !slices.Equal(notes, []string{"zones Deployment/default/web"}) {
			t.Errorf("the notes are %q", notes)
		}
		for _, node := range c.Nodes("apps") {
			s.patchNode(node.Name, inOneZone)
		}
		s.assertWorse("zones Deployment/default/web")
	})
}

func TestALostZoneIsByChanceOnlyIfThereWasAnother(t *testing.T) {
	t.Parallel()
	c := fixtures.NewCluster("zones")
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: "apps", Nodes: 3})
	c.AddDeployment(fixtures.Workload{Name: "web", Replicas: 2, Group: "apps"})
	newScene(t, c, "").play(t, func(s *simulated) {
		s.run(through(plan.Protect))
		byChance := func() bool {
			return lo.SomeBy(s.assertWorse("zones Deployment/default/web").Items(verification.Worse), func(i verification.Item) bool { return i.ByChance })
		}
		const inOneZone = `{"metadata":{"labels":{"` + corev1.LabelTopologyZone + `":"us-east-1d"}}}`
		for _, pod := range s.podsNamed("web") {
			s.patchNode(pod.Spec.NodeName, inOneZone)
		}
		if !byChance() {
			s.t.Error("a node of its group is in another zone")
		}
		for _, node := range c.Nodes("apps") {
			s.patchNode(node.Name, inOneZone)
		}
		if byChance() {
			s.t.Error("its group has nodes in no other zone")
		}
	})
}

func TestVerifyNamesAWorkloadThatIsLeftInOneZone(t *testing.T) {
	t.Parallel()
	newScene(t, crowded(), "").play(t, func(s *simulated) {
		s.run(through(plan.Protect))
		s.assertWorse()
		for _, node := range s.Snapshot().Kubernetes.Nodes {
			if slices.ContainsFunc(s.podsNamed("web"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name }) {
				s.patchNode(node.Name, `{"metadata":{"labels":{"`+corev1.LabelTopologyZone+`":"us-east-1a"}}}`)
			}
		}
		s.assertWorse("zones Deployment/default/web")
	})
}

func TestTheBaselineIsOfTheTimeBeforeTheFirstChange(t *testing.T) {
	t.Parallel()
	newScene(t, served(), "").play(t, func(s *simulated) {
		// This run dies between the baseline and the start of the round, so the next records another.
		s.dieAfter("create configmaps", through(plan.Protect))
		first := s.verify().Baseline
		time.Sleep(lockExpiry)
		s.dieAfter("create poddisruptionbudgets", through(plan.Protect))
		second := s.verify().Baseline
		if first.IsZero() || !second.After(first) {
			t.Errorf("the baselines are of %s and %s", first, second)
		}
		s.sicken("api", anyPod)
		time.Sleep(pastPatience)
		s.planAgain()
		s.run(through(plan.Coexist))
		if v := s.assertWorse("replicas Deployment/default/api", "services Service/default/api"); !v.Baseline.Equal(second) {
			t.Errorf("a new plan and a resumed run have moved the baseline to %s", v.Baseline)
		}
		s.deleteJournal()
		if v := s.verify(); !strings.Contains(v.NoBaseline, "their journal is gone") || len(checksThatAre(verification.Unknown, v)) != len(v.Checks) {
			t.Errorf("with the journal lost: %s", asJSON(v))
		}
		s.run(through(plan.Protect))
		if v := s.verify(); !v.Baseline.IsZero() {
			t.Errorf("with the journal lost, a baseline was recorded in mid-migration: %s", asJSON(v))
		}
	})
}

func TestEachRoundHasItsOwnBaseline(t *testing.T) {
	t.Parallel()
	newScene(t, everyStep(), "only: [managed]\n"+standbyConfig).play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		firstPlan, first := s.plan, s.assertWorse()
		s.replanWith(standbyConfig)
		if v := s.verify(); v.Round != 2 || !v.Baseline.IsZero() || v.Result != verification.Unknown {
			t.Errorf("before the second round: %s", asJSON(v))
		}
		for _, do := range []command{through(plan.Cutover), through(plan.Finalize), backTo("")} {
			s.run(do)
			time.Sleep(pastPatience)
			second, secondPlan := s.assertWorse(), s.plan
			s.plan = firstPlan
			if v := s.assertWorse(); !v.Baseline.Equal(first.Baseline) || !second.Baseline.After(first.Baseline) || second.Round != 2 {
				t.Errorf("the first round has %s, and the second %s", asJSON(v), asJSON(second))
			}
			s.plan = secondPlan
		}
	})
}

func TestVerifyNamesWhatARunOrARollbackHasLeft(t *testing.T) {
	t.Parallel()
	newScene(t, served(), "").play(t, func(s *simulated) {
		s.dieAfter("create pods", through(plan.Coexist))
		// While the lock is held, they are a run's tools.
		s.assertWorse()
		time.Sleep(lockExpiry)
		left := strings.Join(itemsOf(s.verify(), verification.Worse), "\n")
		if !strings.Contains(left, "leftovers NodePool/apps-probe-") || !strings.Contains(left, "leftovers Pod/karpenter-migrate/") {
			t.Errorf("after a kill these are worse:\n%s", left)
		}
		s.run(through(plan.Drain))
		s.assertWorse()

		s.patchDeployment("api", `{"spec":{"paused":true}}`)
		s.patchDeployment("plain", `{"spec":{"template":{"spec":{"nodeSelector":{"`+karpv1.NodePoolLabelKey+`":"apps"}}}}}`)
		if stuck, _ := s.promptly(backTo("")); len(stuck) == 0 {
			t.Fatal("the rollback should keep the pool")
		}
		worse := itemsOf(s.verify(), verification.Worse)
		for _, subject := range []string{"NodePool/apps", "EC2NodeClass/apps", "Deployment/default/api", "Node/" + s.podsNamed("plain")[0].Spec.NodeName} {
			if !slices.Contains(worse, "leftovers "+subject) {
				t.Errorf("%s is not among %q", subject, worse)
			}
		}
	})
}

func TestAfterARollbackClusterAutoscalerHasToRun(t *testing.T) {
	t.Parallel()
	newScene(t, served(), "").play(t, func(s *simulated) {
		s.run(through(plan.Cutover))
		s.assertWorse()
		s.run(backTo(""))
		s.assertWorse()
		s.watcher.Stop()
		autoscaler := s.plan.Autoscaler.Deployment
		s.setReplicas(autoscaler.Namespace, autoscaler.Name, 0)
		s.assertWorse("replicas " + autoscaler.String())
	})
}

func TestWithTheFirstReleasesJournalVerifySaysWhatItCannotCompare(t *testing.T) {
	t.Parallel()
	sc := scene{start: thaw[snapshot.Snapshot]("start"), plan: must(plan.Read(frozenPath("plan.yaml"))), settings: standbyConfig}
	sc.playFrom(t, leftByTheFirstRelease(sc.start, "cutover"), func(s *simulated) {
		time.Sleep(lockExpiry)
		s.run(through(plan.Finalize))
		s.sicken("web", anyPod)
		time.Sleep(pastPatience)
		v := s.verify()
		if v.Result != verification.Unknown || !strings.Contains(v.NoBaseline, "a release that recorded none") || v.Total.Before.Nodes != nil || v.Total.Now.Nodes == nil ||
			!slices.Equal(checksThatAre(verification.Pass, v), []string{"leftovers"}) ||
			!slices.Equal(itemsOf(v, verification.Unknown), []string{"replicas Deployment/default/web"}) {
			t.Errorf("got %s", asJSON(v))
		}
		node := s.podsNamed("queue")[0].Spec.NodeName
		s.patchNode(node, `{"metadata":{"labels":{"karpenter-migrate/sealed":"true"}}}`)
		s.assertWorse("leftovers Node/" + node)
	})
}

func TestAFrozenBaselineIsRead(t *testing.T) {
	t.Parallel()
	newScene(t, served(), "").play(t, func(s *simulated) {
		s.sicken("api", anyPod)
		time.Sleep(pastPatience)
		pages := s.Connect().Kube.CoreV1().ConfigMaps(plan.Namespace)
		s.planAgain()
		s.run(through(plan.Protect))
		s.assertWorse()
		page := frozenJournal("v2-baseline")
		must(pages.Update(s.t.Context(), page, metav1.UpdateOptions{}))
		if v := s.assertWorse("replicas Deployment/default/api", "services Service/default/api"); *v.Total.Before.Nodes != 4 {
			t.Errorf("the total is %s", asJSON(v.Total))
		}
		page = frozenJournal("v2-baseline")
		page.Data["records"] = strings.Replace(page.Data["records"], "H4sIAAAAAAAA/", "H4sIAAAAAAAA/AAAA", 1)
		must(pages.Update(s.t.Context(), page, metav1.UpdateOptions{}))
		if v := s.verify(); v.Result != verification.Unknown || !strings.Contains(v.NoBaseline, "damaged") {
			t.Errorf("with a damaged baseline: %s", asJSON(v))
		}
	})
}

func (s *simulated) deniedTo(verb, resource string) *simulation.Operator {
	operator := s.Connect()
	intercept(operator, verb, resource, func(clienttesting.Action) error {
		return apierrors.NewForbidden(corev1.Resource(resource), "", errors.New(`User "operator" cannot `+verb+" them"))
	})
	return operator
}

func TestADeniedReadIsUnknownAndStopsNothing(t *testing.T) {
	t.Parallel()
	newScene(t, served(), "").play(t, func(s *simulated) {
		s.mustRunAs(s.deniedTo("list", "services"), migrate.Options{Ignore: []string{"load-balancers"}}, through(plan.Protect))
		if v := s.verify(); !slices.Equal(checksThatAre(verification.Unknown, v), []string{"services"}) || !s.said("verify will not be able to compare Services") {
			t.Errorf("with no Services in the baseline: %s", asJSON(v))
		}
		s.run(backTo(""))
		s.run(through(plan.Finalize))
		s.assertWorse()
		if v := s.verifyAs(s.deniedTo("get", "leases")); !slices.Equal(checksThatAre(verification.Unknown, v), []string{"leftovers"}) {
			t.Errorf("with the lock denied: %s", asJSON(v))
		}
		if v := s.verifyAs(s.deniedTo("list", "services")); v.Result != verification.Unknown || !slices.Equal(checksThatAre(verification.Unknown, v), []string{"services"}) {
			t.Errorf("with Services denied: %s", asJSON(v))
		}
		// The check of identity, which no command goes without, reads both groups first.
		operator, read := s.Connect(), new(atomic.Int32)
		operator.AWS.APIOptions = append(operator.AWS.APIOptions, func(stack *middleware.Stack) error {
			if stack.ID() == "DescribeNodegroup" && read.Add(1) > 2 {
				return &smithy.GenericAPIError{Code: "AccessDeniedException"}
			}
			return nil
		})
		if v := s.verifyAs(operator); !slices.Equal(checksThatAre(verification.Unknown, v), []string{"daemonsets", "leftovers", "cost"}) || v.Total.Now.Nodes != nil {
			t.Errorf("with the groups denied: %s", asJSON(v))
		}
	})
}

func TestFinalizeEndsWithTheSummaryAndRetireShowsItFirst(t *testing.T) {
	t.Parallel()
	newScene(t, served(), "").play(t, func(s *simulated) {
		s.run(through(plan.Drain))
		must(s.Connect().Kube.CoreV1().Services("default").Patch(s.t.Context(), "api", types.MergePatchType, []byte(`{"spec":{"selector":{"old":"label"}}}`), metav1.PatchOptions{}))
		s.run(through(plan.Finalize))
		if last := s.events[len(s.events)-1]; !strings.HasSuffix(last, "finalize: Worse: Service/default/api.") {
			t.Errorf("finalize ends with %q", last)
		}
		retire := s.proposalsOf(through(plan.Retire))[0]
		if retire.Verification == nil || !slices.Equal(itemsOf(retire.Verification, verification.Worse), []string{"services Service/default/api"}) {
			t.Errorf("retire is proposed with %s", asJSON(retire.Verification))
		}
	})
}
