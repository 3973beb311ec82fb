package migrate_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// venue is where a disturbed migration takes place: the simulation or the sandbox.
type venue struct {
	t       *testing.T
	plan    *plan.Plan
	watcher *watcher.Watcher
	kube    kubernetes.Interface
	kubectl interface {
		Apply(runtime.Object) error
		ApplyServerSide(manifest runtime.Object, manager string, force bool) error
		Replace(runtime.Object) error
		Undo(*appsv1.Deployment) error
	}
	// crashLoop is nil where no kubelet reports a crash.
	neverReady, crashLoop func(func(*corev1.Pod) bool) (fix func())
	snapshot              func() *snapshot.Snapshot
	// run applies through a phase, or rolls back, and calls wrote after each write. A hurried run gives up a wait sooner.
	run func(phase string, hurried bool, wrote func()) (stop error)
	// realTime is set where a long pause is dear, and a busy machine may outlast a hurried run's patience.
	realTime bool
}

const rollingBack = "rollback"

// disturber takes one seed's migration to its end, while it does what the cluster's users would.
type disturber struct {
	venue
	random *rand.Rand
	start  facts

	// mutex lets one disturbance happen at a time, and none once its run has ended.
	mutex                    sync.Mutex
	apps                     []*app
	serial                   int
	running, hasDefaultClass bool
	// awkward names the workloads that were so at any time of the present run.
	awkward map[*app]bool
	// story is what happened, and seen the kinds of thing that did.
	story []string
	seen  map[string]bool
}

func newDisturber(v venue, seed int) *disturber {
	d := &disturber{venue: v, random: rand.New(rand.NewPCG(uint64(seed), 12)), seen: map[string]bool{}, awkward: map[*app]bool{}}
	d.neverReady(func(pod *corev1.Pod) bool { return isBroken(&pod.Spec) })
	if d.crashLoop != nil {
		d.crashLoop(func(pod *corev1.Pod) bool { return strings.Contains(pod.Spec.Containers[0].Image, crashingTag) })
	}
	for _, w := range workload.Index(&restless().Kubernetes).All {
		if w.Ref.Namespace != metav1.NamespaceDefault && w.Ref.Namespace != metav1.NamespaceSystem {
			d.apps = append(d.apps, appOf(w.Object))
		}
	}
	// What a redeploy removes, and whom it conflicts with, depends on how the workload was installed.
	for _, w := range d.apps {
		d.redeploy(w, lo.Ternary(d.random.IntN(2) == 0, d.applyClientSide, d.applyServerSide))
	}
	d.start = d.othersFacts(d.snapshot())
	return d
}

func (d *disturber) check(err error) {
	if err != nil {
		d.t.Errorf("the test could not disturb the cluster: %v", err)
	}
}

func (d *disturber) tell(format string, args ...any) {
	d.story = append(d.story, time.Now().UTC().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

// play finishes the migration for an even seed. An odd one rolls back: from finalize, from any phase, or from a stop.
func (d *disturber) play(seed int) {
	phases := lo.Map(d.plan.Phases[:d.plan.PhaseIndex(plan.Retire)], func(p plan.Phase, _ int) string { return p.Name })
	back := seed%2 == 1
	if seed%4 == 3 {
		phases = phases[:2+d.random.IntN(len(phases)-1)]
	}
	for _, phase := range phases {
		if d.disturbed(phase) {
			continue
		}
		if back && d.random.IntN(2) == 0 {
			break
		}
		d.fixAndRun(phase)
	}
	if back {
		// It is in an incident that people reach for a rollback.
		for range d.random.IntN(4) {
			d.disturbWith(lo.Filter(disturbances, func(kind disturbance, _ int) bool { return kind.incident }), rollingBack, "between")
		}
		d.disturbed(rollingBack)
		d.assertServing()
		d.seen["rolled back at once"] = d.pools() == 0
		d.seen["left a pool"] = d.pools() > 0
		d.fixAndRun(rollingBack)
		d.assertRolledBack()
	} else {
		d.seen["finished with no stop"] = !d.seen["stopped"]
		d.fixAndRun(plan.Finalize)
		d.assertFinalized()
	}
	d.deployAgain()
}

// disturbed disturbs the cluster before a run and during it, and reports whether the run got to its end.
func (d *disturber) disturbed(phase string) (finished bool) {
	for d.random.IntN(5) < 2 {
		d.disturb(phase, "between")
		time.Sleep(time.Duration(d.random.IntN(3)*d.random.IntN(3)) * time.Second)
		// By then a pod that is not ready counts as unwell, and both autoscalers have removed their empty nodes.
		if d.random.IntN(4) == 0 && !d.realTime {
			time.Sleep(25 * time.Minute)
		}
	}
	clear(d.awkward)
	for _, w := range d.apps {
		w.redeployed = false
	}
	d.noteAwkward()

	// A disturbance comes just after one of the run's writes, or a moment later.
	delays, writes, over := map[int]time.Duration{}, 0, false
	for len(delays) < 3 && d.random.IntN(2) == 0 {
		brief := slices.Contains([]string{plan.Protect, plan.Coexist, plan.Cutover}, phase)
		delays[1+d.random.IntN(lo.Ternary(brief, 10, 40))] = time.Duration(d.random.IntN(2)*d.random.IntN(3000)) * time.Millisecond
	}
	locked := func(do func()) {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		if !over {
			do()
		}
	}
	wrote := func() {
		locked(func() {
			writes++
			if delay, due := delays[writes]; delay > 0 {
				time.AfterFunc(delay, func() { locked(func() { d.disturb(phase, "in") }) })
			} else if due {
				d.disturb(phase, "in")
			}
		})
	}
	d.tell("%s begins", phase)
	d.running = true
	stop := d.run(phase, true, wrote)
	locked(func() { over, d.running = true, false })
	if stop != nil && d.realTime && !d.namesAwkward(stop.Error()) && strings.Contains(stop.Error(), "no progress for") {
		stop = d.run(phase, false, func() {})
	}
	d.tell("%s ends: %v", phase, stop)
	for _, w := range d.apps {
		if strings.Contains(asJSON(d.live(w).GetManagedFields()), `"manager":"`+plan.ManagedBy) {
			d.t.Errorf("after %s we are a field manager of %s", phase, w)
		}
	}
	switch {
	case stop != nil && !d.namesAwkward(stop.Error()):
		d.t.Fatalf("%s stopped, and names no workload that was made awkward: %v", phase, stop)
	case phase == rollingBack:
		d.assertLeftoversNamed(stop)
	case stop != nil:
		d.seen["stopped"] = true
	}
	return stop == nil
}

func (d *disturber) disturb(phase, when string) {
	early := when == "between" && phase != rollingBack && d.plan.PhaseIndex(phase) <= d.plan.PhaseIndex(plan.Cutover)
	d.disturbWith(lo.Filter(disturbances, func(kind disturbance, _ int) bool { return early || !kind.beforeCutover }), phase, when)
}

func (d *disturber) disturbWith(kinds []disturbance, phase, when string) {
	for {
		kind := kinds[d.random.IntN(len(kinds))]
		if w := kind.do(d, d.pick(func(*app) bool { return true })); w != nil {
			d.tell("%s %s: %s, %s (%d of %s)", lo.Ternary(when == "in", when, "before"), phase, kind.name, w, w.replicas(), w.image)
			w.disturbed, d.seen[kind.name+" "+when] = true, true
			d.noteAwkward()
			return
		}
	}
}

// noteAwkward counts a redeploy in the middle of a run as well, since that may take back what the run has just done.
func (d *disturber) noteAwkward() {
	for _, w := range d.apps {
		if len(w.troubles) > 0 || w.redeployed {
			d.awkward[w] = true
		}
	}
}

func (w *app) namedIn(text string) bool { return strings.Contains(text, w.Namespace+"/"+w.Name) }

func (d *disturber) namesAwkward(text string) bool {
	return lo.SomeBy(lo.Keys(d.awkward), func(w *app) bool { return w.namedIn(text) })
}

// fixAndRun removes every excuse, and then the run has to get to its end.
func (d *disturber) fixAndRun(phase string) {
	d.tell("everything is fixed")
	for _, w := range d.apps {
		if w.fix(); w.ownMarks {
			w.edit(func(t *corev1.PodTemplateSpec) {
				t.Spec.Affinity = nil
				workload.Tolerate.Revert(t)
			})
			d.redeploy(w, d.replace)
			w.fix()
			w.ownMarks = false
		}
	}
	d.awaitHealth()
	d.tell("%s begins again", phase)
	if stop := d.run(phase, false, func() {}); stop != nil {
		d.t.Fatalf("%s stopped though nothing is awkward: %v", phase, stop)
	}
	d.awaitHealth()
}

func (d *disturber) awaitHealth() {
	d.t.Helper()
	deadline := time.Now().Add(5 * time.Minute)
	for _, w := range d.apps {
		for pods := d.podsOf(w); !d.isWhole(w, pods); pods = d.podsOf(w) {
			if time.Sleep(2 * time.Second); time.Now().After(deadline) {
				d.t.Fatalf("%s does not get to %d ready pods of %s: it has %d pods, %d of them ready", w, w.replicas(), w.image, len(pods), lo.CountBy(pods, isReady))
			}
		}
	}
}

// isWhole also shows that the migration has kept the owners' release and replicas.
func (d *disturber) isWhole(w *app, pods []corev1.Pod) bool {
	live := workload.TemplateOf(d.live(w))
	marks := marksIn(live)
	return len(pods) == int(w.replicas()) && lo.EveryBy(pods, func(pod corev1.Pod) bool {
		return isReady(pod) && pod.Spec.Containers[0].Image == w.image && maps.Equal(pod.Spec.NodeSelector, live.Spec.NodeSelector) &&
			slices.Equal(marks, marksIn(&corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: pod.Annotations}, Spec: pod.Spec}))
	})
}

// deployAgain shows that nothing of ours, in a history or in managedFields, breaks a later deploy.
func (d *disturber) deployAgain() {
	d.tell("later deploys")
	if w := d.undo(nil); w != nil {
		w.disturbed = true
		time.Sleep(3 * time.Second)
		d.redeploy(w, d.applyServerSide).fix()
		d.awaitHealth()
	}
}

// othersFacts leaves out the apps, which the test changes itself.
func (d *disturber) othersFacts(now *snapshot.Snapshot) facts {
	return lo.OmitBy(factsOf(now), func(subject, _ string) bool {
		return lo.SomeBy(d.apps, func(w *app) bool { return strings.HasSuffix(subject, w.String()) })
	})
}

func (d *disturber) pools() int { return len(d.snapshot().Kubernetes.NodePools) }

// assertServing checks what every rollback has to end with, whatever it has left.
func (d *disturber) assertServing() {
	now, ca := d.snapshot(), d.plan.Autoscaler.Deployment
	for subject, is := range factsOf(now) {
		if was := d.start[subject]; was != is && (strings.Contains(subject, "group ") || strings.HasSuffix(subject, ca.String())) {
			d.t.Errorf("after the rollback %s is %s, and it was %s", subject, is, was)
		}
	}
	if workload.Index(&now.Kubernetes).Get(ca).Ready() == 0 {
		d.t.Error("after the rollback Cluster Autoscaler does not run")
	}
	for _, g := range nodegroup.Resolve(&now.AWS, now.Kubernetes.Nodes) {
		if len(g.Nodes) < int(g.Min) {
			d.t.Errorf("after the rollback group %s has %d nodes", g.Name, len(g.Nodes))
		}
		for _, node := range g.Nodes {
			marks := fmt.Sprint(node.Annotations, node.Spec.Taints, node.Labels)
			if strings.Contains(marks, "karpenter") || node.Spec.Unschedulable && !strings.Contains(marks, "ToBeDeletedByClusterAutoscaler") {
				d.t.Errorf("after the rollback node %s (cordoned: %t) has %s", node.Name, node.Spec.Unschedulable, marks)
			}
		}
	}
}

// assertLeftoversNamed checks that a rollback has moved all but the awkward workloads, and has named those.
func (d *disturber) assertLeftoversNamed(stop error) {
	if stop != nil && !strings.Contains(stop.Error(), "all is rolled back, but for") {
		d.t.Errorf("the rollback stopped short of its end: %v", stop)
	}
	now := d.snapshot()
	pooled := lo.SliceToMap(now.Kubernetes.Nodes, func(node *corev1.Node) (string, bool) { return node.Name, node.Labels[karpv1.NodePoolLabelKey] != "" })
	for _, live := range workload.Index(&now.Kubernetes).All {
		stays := slices.ContainsFunc(live.Pods, func(pod *corev1.Pod) bool { return pooled[pod.Spec.NodeName] && pod.DeletionTimestamp == nil })
		if !stays || live.Ref.Kind == workload.DaemonSet {
			continue
		}
		if w, _ := lo.Find(d.apps, func(w *app) bool { return w.Ref == live.Ref }); !d.awkward[w] {
			d.t.Errorf("the rollback left %s on Karpenter's nodes, though nothing is wrong with it", live.Ref)
		} else if !w.namedIn(fmt.Sprint(stop)) {
			d.t.Errorf("the rollback left %s on Karpenter's nodes, and did not say so", w)
		}
	}
}

func (d *disturber) assertRolledBack() {
	d.assertServing()
	now := d.snapshot()
	if got := d.othersFacts(now); !maps.Equal(d.start, got) {
		d.t.Errorf("the rollback left a difference (-before +after):\n%s", gocmp.Diff(d.start, got))
	}
	d.assertNothingLeft(now, false)
	for _, w := range d.apps {
		if marks := lo.Without(marksIn(workload.TemplateOf(d.live(w))), marksIn(w.template())...); len(marks) > 0 {
			d.t.Errorf("the rollback left %v in %s", marks, w)
		}
	}
}

func (d *disturber) assertFinalized() {
	now := d.snapshot()
	d.assertNothingLeft(now, true)
	if left := asJSON([]any{now.Kubernetes.Nodes, lo.Values(factsOf(now))}); strings.Contains(left, migrationTaint) {
		d.t.Error("finalize left the migration taint, or a toleration of it")
	}
	for _, w := range d.apps {
		if slices.Contains(marksIn(workload.TemplateOf(d.live(w))), karpv1.NodePoolLabelKey) {
			d.t.Errorf("finalize left our affinity in %s", w)
		}
	}
}

// assertNothingLeft checks that no pod and no node is on the side that was left, and that no placeholder is anywhere.
func (d *disturber) assertNothingLeft(now *snapshot.Snapshot, onKarpenter bool) {
	for _, node := range now.Kubernetes.Nodes {
		if node.Labels["role"] != "system" && (node.Labels[karpv1.NodePoolLabelKey] != "") != onKarpenter {
			d.t.Errorf("node %s is left", node.Name)
		}
	}
	for _, pod := range must(d.kube.CoreV1().Pods(plan.Namespace).List(d.t.Context(), metav1.ListOptions{})).Items {
		d.t.Errorf("the placeholder %s is left", pod.Name)
	}
}
