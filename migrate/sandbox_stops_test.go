package migrate_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// impatient gives up soon. Where a wait that is not the subject is slow, stopsWith tries again.
const impatient = "--timeout=8s"

// stopsWith applies until the run stops for the given cause.
func (r *rig) stopsWith(cause string, flags ...string) output {
	r.t.Helper()
	var out output
	r.eventually("a stop because of "+cause, func() bool {
		out = r.apply(3, append(flags, impatient)...)
		return strings.Contains(out.text[strings.LastIndex(out.text, "karpenter-migrate: "):], cause)
	})
	return out.says("To resume:", "To roll back:")
}

func named(name string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Labels["app.kubernetes.io/name"] == name }
}

func (r *rig) assertServing(name string, replicas int) {
	r.t.Helper()
	if ready := lo.CountBy(r.pods(name), isReady); ready < replicas {
		r.t.Errorf("%s has %d pods ready, and should have kept %d", name, ready, replicas)
	}
}

func TestAPhaseStopsWithItsCauseAndFinishesOnceFixed(t *testing.T) {
	r := newRig(t, small, "")
	before := r.state()
	r.watched(watcher.Options{}, func() {
		r.apply(0, "--through", "coexist")

		r.SetEC2Capacity(false)
		r.stopsWith("InsufficientCapacity", "--phase", "shift-1").says("no node of NodePool web", "is ready for pod default/")
		if changed := r.state(); !reflect.DeepEqual(changed.Specs["Deployment/api"], before.Specs["Deployment/api"]) {
			t.Error("a workload was patched although it had nowhere to go")
		}
		r.assertReady()
		r.SetEC2Capacity(true)

		r.StopKarpenter()
		r.stopsWith("no node of NodePool web", "--phase", "shift-1").says("Karpenter")
		if err := r.StartKarpenter(t.Context()); err != nil {
			t.Fatal(err)
		}

		fix := r.NeverReady(func(pod *corev1.Pod) bool { return named("api")(pod) || named("front")(pod) })
		r.stopsWith("new pods are ready", "--phase", "shift-1").says("is not ready", "fix the new pods")
		r.assertServing("api", 2)
		r.assertServing("front", 3)
		if stopped := r.status().Stopped; !strings.Contains(stopped, "new pods are ready") {
			t.Errorf("status should say why the run stopped, and says %q", stopped)
		}
		fix()
		r.apply(0, "--through", "cutover")

		r.kubectl("patch", "pdb", "db", "-p", `{"spec":{"maxUnavailable":0}}`)
		r.stopsWith("PDB default/db allows no disruption", "--phase", "drain").says("pod default/db-", "loosen the PDB")
		r.assertServing("db", 2)
		r.kubectl("patch", "pdb", "db", "-p", `{"spec":{"maxUnavailable":1}}`)

		fix = r.NeverReady(named("db"))
		r.stopsWith("db has 1 of 2 pods ready", "--phase", "drain")
		r.assertServing("db", 1)
		if size := *r.asgs()["web"].DesiredCapacity; size < 2 {
			t.Errorf("neither of db's nodes may go while a replacement is not ready, and the group has %d", size)
		}
		fix()
		r.apply(0, "--phase", "drain")
	})
	r.assertReady()
}

func needingConsent() (*snapshot.Snapshot, error) {
	c := fixtures.NewCluster("consent")
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: "web", Nodes: 2})
	batch := map[string]string{"role": "batch"}
	c.AddGroup(fixtures.Group{Name: "batch", Nodes: 1, Max: 4, Labels: batch, Taints: []corev1.Taint{{Key: "batch", Effect: corev1.TaintEffectNoSchedule}}})
	c.AddDeployment(fixtures.Workload{Name: "crunch", CPU: "1200m", NodeSelector: batch, Tolerations: tolerating("batch")})
	c.AddPod(fixtures.Workload{Name: "debug", Group: "web"})
	c.AddStatefulSet(fixtures.Workload{Name: "queue", Group: "web"}, "1Gi")
	return c.Snapshot()
}

func TestConsentAndAGroupThatStaysAutoscaled(t *testing.T) {
	const keep = "groups: {batch: {keep: autoscaled}}\n"
	const consent = "consent:\n- {allow: evict-bare-pod, subject: Pod/default/debug}\n- {allow: downtime, subject: StatefulSet/default/queue}\n"
	r := newRig(t, needingConsent, keep)
	r.watched(watcher.Options{}, func() {
		r.apply(0, "--through", "cutover")
		r.writesNothing(func() {
			r.apply(1, "--phase", "drain").says("Pod/default/debug", "evict-bare-pod", "StatefulSet/default/queue", "downtime")
		})
	})

	r.replan(keep + consent)
	r.kubectl("run", "late", "--image=late", "--overrides", `{"spec":{"nodeName":"`+r.pods("queue")[0].Spec.NodeName+`"}}`)
	r.writesNothing(func() { r.apply(1, "--phase", "drain").says("pod default/late", "has no controller") })
	r.kubectl("delete", "pod", "late")
	r.watched(r.asPlanned("Pod/default/debug", "StatefulSet/default/queue"), func() { r.apply(0, "--through", "retire") })
	r.assertMigrated()
	if len(r.pods("debug")) != 0 || r.onKarpenter("queue") != 1 {
		t.Error("with consent the bare pod should be gone, and the single replica moved")
	}

	r.kubectl("scale", "deployment", "crunch", "--replicas=2")
	r.eventually("Cluster Autoscaler to grow the group that it keeps", func() bool { return lo.CountBy(r.pods("crunch"), isReady) == 2 })
	if size := *r.asgs()["batch"].DesiredCapacity; size != 2 || r.onKarpenter("crunch") != 0 {
		t.Errorf("the kept group should have served its workload, and has %d nodes", size)
	}
}
