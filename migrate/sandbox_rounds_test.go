package migrate_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

const firstPlanFile = "first.yaml"

// twoGroups runs early on the group first, and late and queue on the group second. Unless the groups
// are tainted and selected, every pod fits both, and then one more workload runs on both.
func twoGroups(apart bool) func() (*snapshot.Snapshot, error) {
	return func() (*snapshot.Snapshot, error) {
		c := fixtures.NewCluster("rounds")
		c.AddSystemGroup()
		on := map[string]fixtures.Workload{}
		for _, name := range []string{"first", "second"} {
			group := fixtures.Group{Name: name, Nodes: 1, Min: 1, Zones: []string{"us-east-1a"}}
			if apart {
				group.Labels, group.Taints = map[string]string{"team": name}, []corev1.Taint{{Key: name, Effect: corev1.TaintEffectNoSchedule}}
				on[name] = fixtures.Workload{NodeSelector: group.Labels, Tolerations: tolerating(name)}
			}
			c.AddGroup(group)
		}
		pair := func(name, group string) fixtures.Workload {
			w := on[group]
			w.Name, w.Group, w.Replicas = name, group, 2
			return w
		}
		if !apart {
			c.AddDeployment(pair("shared", ""))
		}
		c.AddDeployment(pair("early", "first"))
		c.AddDeployment(pair("late", "second"))
		c.AddStatefulSet(pair("queue", "second"), "")
		return c.Snapshot()
	}
}

func (r *rig) planRound(group string) {
	r.t.Helper()
	r.expect(0, "plan", "--cluster", r.Cluster, "--group", group, "-c", "config.yaml", "-o", planFile)
	r.plan = must(plan.Read(filepath.Join(r.Dir, planFile)))
}

// poolsOf returns the pool of each of the workload's pods, or "" for one on a group.
func (r *rig) poolsOf(name string) []string {
	return lo.Map(r.pods(name), func(pod corev1.Pod, _ int) string { return r.nodeOf(pod).Labels[karpv1.NodePoolLabelKey] })
}

func (r *rig) assertOnPool(name, pool string) {
	r.t.Helper()
	if pools := r.poolsOf(name); !slices.Equal(lo.Uniq(pools), []string{pool}) {
		r.t.Errorf("the pods of %s are on the pools %q, want %q", name, pools, pool)
	}
}

func (r *rig) assertPrints(want string, args ...string) {
	r.t.Helper()
	if got := strings.TrimSpace(r.kubectl(args...)); got != want {
		r.t.Errorf("kubectl %v prints %q, want %q", args, got, want)
	}
}

func (r *rig) assertAutoscalers(replicas string) {
	r.t.Helper()
	r.assertPrints(replicas, "get", "deployment", "-n", "kube-system", r.plan.Autoscaler.Deployment.Name, "-o", "jsonpath={.spec.replicas}")
}

// leavesAlone fails the test if do patches one of the workloads, or replaces a pod of theirs.
func (r *rig) leavesAlone(names []string, do func()) {
	r.t.Helper()
	uids := func() []string {
		pods := lo.FlatMap(names, func(name string, _ int) []corev1.Pod { return r.pods(name) })
		return lo.Map(pods, func(pod corev1.Pod, _ int) string { return pod.Name + " " + string(pod.UID) })
	}
	before, writes := uids(), len(r.Writes())
	do()
	if diff := cmp.Diff(before, uids()); diff != "" {
		r.t.Errorf("pods of another round were replaced (-before +after):\n%s", diff)
	}
	for _, call := range r.Writes()[writes:] {
		if slices.Contains(names, call.Name) {
			r.t.Errorf("a workload of another round was changed: %s", call)
		}
	}
}

// retireFirstRound returns the state that a rollback of the second round has to come back to.
func (r *rig) retireFirstRound() state {
	r.t.Helper()
	r.planRound("first")
	r.write(firstPlanFile, string(must(os.ReadFile(filepath.Join(r.Dir, planFile)))))
	r.leavesAlone([]string{"late", "queue"}, func() {
		r.watched(r.asPlanned(), func() { r.apply(0, "--through", "retire") })
	})
	r.assertReady()
	r.assertPrints("nodepool.karpenter.sh/first", "get", "nodepools", "-o", "name")
	r.assertAutoscalers("1")
	if _, exists := r.asgs()["first"]; exists {
		r.t.Error("retire left the first group")
	}
	return r.state()
}

// finalizeSecondRound checks on the way that the round has a probe and a canary of its own.
func (r *rig) finalizeSecondRound() {
	r.t.Helper()
	r.planRound("second")
	for _, phase := range r.status().Phases {
		if phase.State != "pending" {
			r.t.Errorf("before the second round begins, its %s is %s", phase.Name, phase.State)
		}
	}
	r.watched(r.asPlanned(), func() {
		before := len(r.Writes())
		r.apply(0, "--through", "coexist")
		probed := lo.FilterMap(r.Writes()[before:], func(call sandbox.Call, _ int) (string, bool) {
			pool, _, isProbe := strings.Cut(call.Name, "-probe-")
			return pool, isProbe && call.Action == "delete" && call.Resource == "nodeclaims"
		})
		if !slices.Equal(lo.Uniq(probed), []string{"second"}) {
			r.t.Errorf("the second round launched probe nodes for %v", probed)
		}
		r.assertOnPool("late", "")

		r.apply(0, "--phase", "shift-1")
		canaries := r.plan.Phases[r.plan.PhaseIndex("shift-1")].Steps[0].Workloads
		for _, canary := range canaries {
			if pools := r.poolsOf(canary.Name); slices.Contains(pools, "") {
				r.t.Errorf("the canary %s runs on the pools %q", canary, pools)
			}
		}
		if tainted := r.kubectl("get", "nodes", "-l", karpv1.NodePoolLabelKey+"=second", "-o", "jsonpath={.items[*].spec.taints}"); len(canaries) == 0 ||
			!strings.Contains(tainted, migrationTaint) {
			r.t.Errorf("the canaries %v should have brought up a tainted node of the second pool; its taints are %q", canaries, tainted)
		}
		r.assertOnPool("queue", "")
		r.assertAutoscalers("1")

		r.apply(0, "--through", "finalize")
	})
	r.assertMigrated()
	r.assertAutoscalers("0")
}

func (r *rig) rollBackSecondRound(afterFirst state) output {
	r.t.Helper()
	r.writesNothing(func() { r.expect(2, "rollback", firstPlanFile, "--yes").says("round 1", "round 2") })
	said := r.rollback()
	after := r.state()
	if diff := cmp.Diff(afterFirst, after, cmpopts.IgnoreUnexported(state{})); diff != "" || after.desired["second"] < afterFirst.desired["second"] {
		r.t.Errorf("the groups want %v nodes, and the cluster differs from what the first round left (-want +got):\n%s", after.desired, diff)
	}
	r.assertPrints("nodepool.karpenter.sh/first\nec2nodeclass.karpenter.k8s.aws/first", "get", "nodepools,ec2nodeclasses", "-o", "name")
	r.assertPrints("", "get", "nodes", "-l", karpv1.NodePoolLabelKey+"=second", "-o", "name")
	r.assertPrints("", "get", "nodes", "--field-selector", "spec.unschedulable=true", "-o", "name")
	r.assertReady()
	r.writesNothing(func() { r.expect(2, "rollback", firstPlanFile, "--yes").says("retire has begun") })
	return said
}

func TestTheSecondRoundIsProvedAndRolledBackAlone(t *testing.T) {
	r := newRig(t, twoGroups(true), "")
	// One watcher spans it all: only one that saw Cluster Autoscaler before the first cutover knows that it has been narrowed.
	r.watched(watcher.Options{}, func() {
		afterFirst := r.retireFirstRound()
		r.assertOnPool("early", "first")
		r.leavesAlone([]string{"early"}, func() {
			r.finalizeSecondRound()
			r.assertOnPool("late", "second")
			r.assertOnPool("queue", "second")
			r.rollBackSecondRound(afterFirst)
		})
		r.assertOnPool("late", "")
		r.assertOnPool("queue", "")

		// Cluster Autoscaler is back, and scales the second group as it did between the rounds.
		nodes := *r.asgs()["second"].DesiredCapacity
		r.kubectl("create", "deployment", "large", "--image=large", "--replicas=0")
		r.kubectl("patch", "deployment", "large", "--patch", `{"spec":{"replicas":1,"template":{"spec":{"nodeSelector":{"team":"second"},`+
			`"tolerations":[{"key":"second","operator":"Exists"}],"containers":[{"name":"large","resources":{"requests":{"cpu":"1600m"}}}]}}}}`)
		r.eventually("the second group to grow", func() bool { return *r.asgs()["second"].DesiredCapacity > nodes })
	})
}

func TestRoundsOfGroupsThatSharePods(t *testing.T) {
	r := newRig(t, twoGroups(false), "")
	assertFirstConsolidates := func(policy karpv1.ConsolidationPolicy) {
		t.Helper()
		r.assertPrints(string(policy), "get", "nodepool", "first", "-o", "jsonpath={.spec.disruption.consolidationPolicy}")
	}
	r.watched(watcher.Options{}, func() {
		afterFirst := r.retireFirstRound()
		if !slices.ContainsFunc(r.plan.Findings, func(f finding.Finding) bool { return f.Code == "rounds-share-pods" }) {
			t.Error("no finding says that the rounds share pods")
		}
		assertFirstConsolidates(karpv1.ConsolidationPolicyWhenEmpty)

		r.finalizeSecondRound()
		assertFirstConsolidates(karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized)

		said := r.rollBackSecondRound(afterFirst)
		assertFirstConsolidates(karpv1.ConsolidationPolicyWhenEmpty)
		for _, pod := range slices.Concat(r.pods("late"), r.pods("queue")) {
			if r.nodeOf(pod).Labels[karpv1.NodePoolLabelKey] != "" {
				said.says(pod.Name + " runs on NodePool first")
			}
		}
	})
}
