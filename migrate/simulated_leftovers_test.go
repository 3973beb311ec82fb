package migrate_test

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// troubled has three Deployments in its wave: web gets a PDB from the plan, api has its own, and plain has none.
func troubled() *fixtures.Cluster {
	c := fixtures.NewCluster("awkward")
	c.Kubernetes.DaemonSets = c.Kubernetes.DaemonSets[:1]
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: "apps", Nodes: 4, Max: 8, Zones: []string{"us-east-1a"}})
	c.AddDaemonSet(fixtures.Workload{Name: "logs"})
	c.AddDeployment(fixtures.Workload{Name: "web", Replicas: 4, Group: "apps", SafeToEvict: "false"})
	c.AddPDB(c.AddDeployment(fixtures.Workload{Name: "api", Replicas: 4, Group: "apps"}), "api", 1)
	c.AddDeployment(fixtures.Workload{Name: "plain", Replicas: 2, Group: "apps"})
	c.AddDeployment(fixtures.Workload{Namespace: "team", Name: "admin", Group: "apps"})
	c.AddStatefulSet(fixtures.Workload{Name: "queue", Replicas: 2, Group: "apps", CPU: "1200m"}, "")
	return c
}

const troubledWave = "waves: [{workloads: [Deployment/default/web, Deployment/default/api, Deployment/default/plain]}]\n"

func (s *simulated) patchDeployment(name, patch string) {
	namespace, name, found := strings.Cut(name, "/")
	if !found {
		namespace, name = "default", namespace
	}
	must(s.Connect().Kube.AppsV1().Deployments(namespace).Patch(s.t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}))
	time.Sleep(3 * time.Minute)
}

func (s *simulated) shipImage(name, image string) {
	s.patchDeployment(name, `{"spec":{"template":{"spec":{"containers":[{"name":"`+name[strings.Index(name, "/")+1:]+`","image":"`+image+`"}]}}}}`)
}

func (s *simulated) shipBadRelease(name string) {
	s.NeverReady(func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == "bad" })
	s.shipImage(name, "bad")
}

func (s *simulated) limitPods(namespace, pods string) {
	s.limit(namespace, corev1.ResourceList{corev1.ResourcePods: resource.MustParse(pods)})
}

func (s *simulated) limit(namespace string, hard corev1.ResourceList) {
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "budget"}, Spec: corev1.ResourceQuotaSpec{Hard: hard}}
	must(s.Connect().Kube.CoreV1().ResourceQuotas(namespace).Create(s.t.Context(), quota, metav1.CreateOptions{}))
	time.Sleep(time.Second)
}

func (s *simulated) deployCopy(of, name string, edit func(*appsv1.Deployment)) {
	api := s.Connect().Kube.AppsV1().Deployments("default")
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: must(api.Get(s.t.Context(), of, metav1.GetOptions{})).Spec}
	d.Spec.Template.Labels = map[string]string{"app.kubernetes.io/name": name}
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: d.Spec.Template.Labels}
	edit(d)
	must(api.Create(s.t.Context(), d, metav1.CreateOptions{}))
	time.Sleep(time.Minute)
}

func (s *simulated) deleteDeployment(name string) {
	lo.Must0(s.Connect().Kube.AppsV1().Deployments("default").Delete(s.t.Context(), name, metav1.DeleteOptions{}))
	time.Sleep(time.Minute)
}

func namesOf(leftovers []migrate.Leftover, harmless bool) []string {
	return lo.FilterMap(leftovers, func(l migrate.Leftover, _ int) (string, bool) {
		return l.Workload[strings.LastIndex(l.Workload, "/")+1:], l.Harmless() == harmless
	})
}

// onPools returns the workloads that have a pod on one of Karpenter's nodes.
func (s *simulated) onPools() []string {
	k := s.Snapshot().Kubernetes
	nodes := lo.KeyBy(k.Nodes, func(node *corev1.Node) string { return node.Name })
	return lo.FilterMap(workload.Index(&k).All, func(w *workload.Workload, _ int) (string, bool) {
		return w.Ref.Name, w.Ref.Kind != workload.DaemonSet && slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
			return nodes[pod.Spec.NodeName] != nil && nodes[pod.Spec.NodeName].Labels[karpv1.NodePoolLabelKey] != ""
		})
	})
}

// promptly runs the command, which must not sit out the timeout, and returns the leftovers for which it keeps nodes or pools.
func (s *simulated) promptly(do command) ([]migrate.Leftover, error) {
	s.t.Helper()
	began := time.Now()
	err := s.runAs(s.Connect(), migrate.Options{}, do)
	if took := time.Since(began); took >= s.plan.Settings.Pace.Timeout.Duration {
		s.t.Errorf("it took %s", took)
	}
	if incomplete, ok := errors.AsType[*migrate.Incomplete](err); ok {
		s.events = append(s.events, err.Error())
		return incomplete.Leftovers, err
	} else if err != nil {
		s.t.Fatal(err)
	}
	return nil, nil
}

func (s *simulated) forgetEvents() {
	s.t.Log("the engine said:\n" + strings.Join(s.events, "\n"))
	s.events = nil
}

// mishap is something that happens to a migrated cluster, and what a rollback, or finalize, then has to leave.
type mishap struct {
	after  string
	happen func(*simulated)
	// stuck keep nodes or pools, and patched only their patch.
	stuck, patched []string
	says           []string
	// recovers are unwell, and a dry run has to name them since it cannot know that their next pod gets ready.
	recovers []string
	// meanwhile runs while the leftovers wait. mend frees those that no printed command can.
	meanwhile, mend func(*simulated)
}

var podSuffixesAndCounts = regexp.MustCompile(`-\w+-\d+|\d+`)

func gist(text string) string { return podSuffixesAndCounts.ReplaceAllString(text, "") }

// passOver checks that the dry run foresees the leftovers, and that the command then leaves and names the same.
func (c mishap) passOver(s *simulated, do command, foresee func(*migrate.Migration) ([]migrate.Leftover, error)) []migrate.Leftover {
	s.t.Helper()
	if c.happen != nil {
		c.happen(s)
	}
	var foreseen []migrate.Leftover
	operator := s.Connect()
	operator.After = func(write string) { s.t.Errorf("the dry run made the write %q", write) }
	s.mustRunAs(operator, migrate.Options{}, func(_ *simulated, m *migrate.Migration) (err error) {
		foreseen, err = foresee(m)
		return err
	})
	inDoubt := lo.Filter(foreseen, func(l migrate.Leftover, _ int) bool { return strings.Contains(l.Cause, "if its next pod gets ready") })
	if !lo.Every(namesOf(inDoubt, false), c.recovers) || !lo.ElementsMatch(namesOf(foreseen, false), slices.Concat(c.stuck, c.recovers)) ||
		!lo.ElementsMatch(namesOf(foreseen, true), c.patched) {
		s.t.Errorf("the dry run foresees %v", foreseen)
	}

	s.forgetEvents()
	left, err := s.promptly(do)
	patches := lo.CountBy(s.events, func(event string) bool { return strings.Contains(event, "keeps a harmless patch") })
	if !lo.ElementsMatch(namesOf(left, false), c.stuck) || patches != len(c.patched) {
		s.t.Fatalf("it should leave %v and the patches of %v, and ended with: %v", c.stuck, c.patched, err)
	}
	for _, l := range left {
		// A pod may get to leave a node after all, but none stays where the dry run did not say.
		like, _ := lo.Find(foreseen, func(other migrate.Leftover) bool { return other.Workload == l.Workload })
		if l.Fix == "" || gist(like.Fix) != gist(l.Fix) || !lo.Every(like.Nodes, l.Nodes) || !slices.Equal(like.Pools, l.Pools) {
			s.t.Errorf("the dry run foresaw\n%s\nand the run left\n%s", like, l)
		}
	}
	for _, phrase := range slices.Concat(c.says, lo.Map(c.patched, func(name string, _ int) string { return name + " keeps a harmless patch" })) {
		if !s.said(phrase) {
			s.t.Errorf("it should say %q", phrase)
		}
	}
	if excluded := s.excludedNodes(); len(excluded) > 0 {
		s.t.Errorf("%v are left out of their load balancers", excluded)
	}
	return left
}

func (c mishap) rollBack(s *simulated) {
	s.t.Helper()
	s.assertParked(c.passOver(s, backTo(""), func(m *migrate.Migration) ([]migrate.Leftover, error) {
		proposal, err := m.DryRunRollback(s.t.Context(), "")
		return proposal.Leftovers, err
	}))
}

// free does as the engine has advised, and runs the command again. Pods may take one fix, and their patch another.
func (c mishap) free(s *simulated, do command) {
	s.t.Helper()
	if c.meanwhile != nil {
		c.meanwhile(s)
	}
	if c.mend != nil {
		c.mend(s)
	} else {
		s.pasteFixes()
	}
	s.forgetEvents()
	if s.run(do); s.pasteFixes() {
		s.run(do)
	}
}

// assertParked checks that the groups serve, and that no more is kept than the leftovers need.
func (s *simulated) assertParked(left []migrate.Leftover) {
	s.t.Helper()
	now := s.Snapshot()
	was, is := factsOf(s.start), factsOf(now)
	for subject := range was {
		if (strings.Contains(subject, "group ") || strings.Contains(subject, "cluster-autoscaler")) && was[subject] != is[subject] {
			s.t.Errorf("%s is %s, and was %s", subject, is[subject], was[subject])
		}
	}
	if others := lo.Without(s.onPools(), namesOf(left, false)...); len(others) > 0 {
		s.t.Errorf("%v could have moved", others)
	}
	kept := lo.FlatMap(left, func(l migrate.Leftover, _ int) []string { return l.Nodes })
	for _, node := range now.Kubernetes.Nodes {
		switch {
		case node.Labels[karpv1.NodePoolLabelKey] == "":
			if node.Spec.Unschedulable || len(node.Annotations) > 0 {
				s.t.Errorf("node %s is left with %s and %v", node.Name, asJSON(node.Spec), node.Annotations)
			}
		case !slices.Contains(kept, node.Name):
			s.t.Errorf("node %s is kept for nobody", node.Name)
		case !node.Spec.Unschedulable && len(node.Spec.Taints) == 0:
			s.t.Errorf("node %s would draw other pods back", node.Name)
		case !slices.ContainsFunc(now.Kubernetes.Pods, func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName == node.Name && strings.HasPrefix(pod.Name, "logs-")
		}):
			s.t.Errorf("node %s has lost its DaemonSet", node.Name)
		}
	}
	if len(left) == 0 && len(now.Kubernetes.NodePools) > 0 {
		s.t.Error("a pool is kept for nobody")
	}
}

// assertNoTrace checks the end of a rollback of a cluster that others have changed.
func (s *simulated) assertNoTrace() {
	s.t.Helper()
	now := s.settled()
	for _, w := range workload.Index(&now.Kubernetes).All {
		for _, edit := range []workload.Edit{workload.Tolerate, workload.Prefer, workload.Pin, workload.Roll} {
			if edit.In(w.Template) {
				s.t.Errorf("%s still has the edit %s", w.Ref, edit)
			}
		}
	}
	if k := now.Kubernetes; len(k.NodePools)+len(k.NodeClasses)+len(s.NodeClaims()) > 0 || len(k.PDBs) != len(s.start.Kubernetes.PDBs) {
		s.t.Error("some of the plan's objects are left")
	}
	s.forgetEvents()
	if s.run(backTo("")); !s.said("Nothing to roll back") {
		s.t.Error("the journal still has work")
	}
}

func (c mishap) play(t *testing.T, sc scene, from *simulation.Moment) {
	t.Parallel()
	sc.playFrom(t, from, func(s *simulated) {
		c.rollBack(s)
		c.free(s, backTo(""))
		s.assertNoTrace()
	})
}

func patching(name, patch string) func(*simulated) {
	return func(s *simulated) { s.patchDeployment(name, patch) }
}

func scaledTo8(name string) func(*simulated) { return patching(name, `{"spec":{"replicas":8}}`) }

func pausing(name string) func(*simulated) { return patching(name, `{"spec":{"paused":true}}`) }

func badReleaseOf(name string) func(*simulated) { return func(s *simulated) { s.shipBadRelease(name) } }

func limiting(namespace, pods string) func(*simulated) {
	return func(s *simulated) { s.limitPods(namespace, pods) }
}

// fillingQuota allows the pods that run now, and no more.
func fillingQuota(s *simulated) {
	s.limitPods("default", strconv.Itoa(lo.CountBy(s.Snapshot().Kubernetes.Pods, func(pod *corev1.Pod) bool { return pod.Namespace == "default" })))
}

const noQuotaLeft = "ResourceQuota default/budget has no room for a new pod"

func anIllPodOf(name string) func(*simulated) {
	return func(s *simulated) { s.sicken(name, s.firstPodOf(name)) }
}

func noNewPodStarts(after string) mishap {
	var fix func()
	return mishap{
		after: after, stuck: []string{"plain"}, says: []string{"has 1 of 2 pods ready", "kubectl describe pod/plain-"},
		happen: func(s *simulated) { fix = s.sicken("plain", anyPod) },
		mend:   func(*simulated) { fix(); time.Sleep(time.Minute) },
	}
}

func refusingPlaceholders(s *simulated) {
	s.Enforce(func(pod *corev1.Pod) string {
		return lo.Ternary(pod.Namespace == plan.Namespace, "no pause images", "")
	})
}

var gainingAVolume = patching("plain", `{"spec":{"replicas":1,"template":{"spec":{"volumes":[{"name":"data","persistentVolumeClaim":{"claimName":"data"}}]}}}}`)

func (s *simulated) startJobOn(node string, tolerations ...corev1.Toleration) {
	job := fixtures.NewCluster("job").AddJob(fixtures.Workload{Name: "backfill", Tolerations: tolerations})
	job.UID = ""
	job = must(s.Connect().Kube.BatchV1().Jobs("default").Create(s.t.Context(), job, metav1.CreateOptions{}))
	pod := &corev1.Pod{Spec: job.Spec.Template.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: "backfill-1", OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job.Name, UID: job.UID, Controller: new(true)}},
	}}
	pod.Spec.NodeName = node
	must(s.Connect().Kube.CoreV1().Pods("default").Create(s.t.Context(), pod, metav1.CreateOptions{}))
}

func TestARollbackPassesOverWhatCannotMove(t *testing.T) {
	sc := newScene(t, troubled(), troubledWave)
	moments, everyone := sc.afterEachPhase(t), []string{"web", "api", "plain", "admin", "queue"}
	for name, c := range map[string]mishap{
		"scaled beyond our PDB": {after: "shift-1", happen: scaledTo8("web")},
		"scaled beyond its own PDB": {
			after: "shift-1", happen: scaledTo8("api"), patched: []string{"api"},
			says: []string{"would take 2 of its pods down at once, and PDB default/api allows 1"},
		},
		"paused":                             {after: plan.Drain, happen: pausing("web"), patched: []string{"web"}, says: []string{"it is paused"}},
		"an ill pod, with a patch":           {after: plan.Drain, happen: anIllPodOf("plain"), recovers: []string{"plain"}},
		"an ill pod, with no patch":          {after: plan.Finalize, happen: anIllPodOf("plain"), recovers: []string{"plain"}},
		"no new pod starts, with a patch":    noNewPodStarts(plan.Drain),
		"no new pod starts, with no patch":   noNewPodStarts(plan.Finalize),
		"a bad release that leaves it whole": {after: "shift-1", happen: badReleaseOf("plain"), patched: []string{"plain"}, says: []string{"rollout undo"}},
		"a bad release that uses up its PDB": {
			after: plan.Drain, happen: badReleaseOf("api"), stuck: []string{"api"}, says: []string{"stuck on a release that does not start, with 3 of 4 pods ready"},
		},
		"a bad release of a single replica": {after: plan.Finalize, happen: badReleaseOf("team/admin"), stuck: []string{"admin"}, says: []string{"rollout undo"}},
		"a release that crashes": {after: plan.Drain, stuck: []string{"admin"}, says: []string{"CrashLoopBackOff", "rollout undo"}, happen: func(s *simulated) {
			s.CrashLoop(func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == "bad" })
			s.shipImage("team/admin", "bad")
		}},
		"a PDB that allows nothing": {
			after: plan.Finalize, happen: allowing("api", "0"), mend: allowing("api", "1"), stuck: []string{"api"}, says: []string{"`kubectl edit pdb/api -n default`"},
		},
		"pods that start only on the groups": {after: plan.Coexist, happen: func(s *simulated) {
			s.NeverReady(func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Spec.NodeName, "apps-") })
			s.failedWith(s.runAs(s.Connect(), migrate.Options{}, through("shift-1")), "is not ready")
		}},
		"a gained volume": {after: "shift-1", happen: gainingAVolume, stuck: []string{"plain"}, says: []string{"the only replica"}},
		"deleted, and created again": {after: "shift-1", happen: func(s *simulated) {
			s.deleteDeployment("web")
			s.deleteDeployment("plain")
			s.deployCopy("api", "plain", func(d *appsv1.Deployment) { d.Spec.Template.Spec.Affinity, d.Spec.Template.Spec.Tolerations = nil, nil })
		}},
		"a quota with room": {after: plan.Drain, happen: limiting("default", "30")},
		"a full quota":      {after: plan.Drain, happen: fillingQuota, patched: []string{"web", "api", "plain"}, says: []string{noQuotaLeft}},
		"a full quota that stops a surge": {
			after: plan.Finalize, happen: limiting("team", "1"), stuck: []string{"admin"},
			says: []string{"ResourceQuota team/budget has no room for a new pod (pods: 1 used of 1)"},
		},
		"a quota that is full twice over": {after: plan.Finalize, stuck: []string{"admin"}, says: []string{"cpu: ", "pods: 1 used of 1"}, happen: func(s *simulated) {
			s.limit("team", corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1"), corev1.ResourceCPU: resource.MustParse("10m")})
		}},
		"an exceeded quota": {
			after: plan.Drain, happen: limiting("default", "3"), stuck: []string{"web", "api", "plain", "queue"}, says: []string{"ResourceQuota default/budget"},
		},
		"a small quota on placeholders": {after: plan.Finalize, happen: limiting(plan.Namespace, "2")},
		"a full quota on placeholders":  {after: plan.Drain, happen: limiting(plan.Namespace, "0"), stuck: everyone, says: []string{"exceeded quota: budget"}},
		"a policy against placeholders": {
			after: plan.Drain, happen: refusingPlaceholders, stuck: everyone, says: []string{"no pause images", "exempt the namespace"},
			mend: func(s *simulated) {
				// The printed commands free the nodes. The patches wait for the exemption.
				s.pasteFixes()
				mishap{patched: lo.Without(everyone, "queue")}.rollBack(s)
				s.Enforce(nil)
			},
		},
		"a selector of Karpenter's labels": {
			after: plan.Finalize, stuck: []string{"new"}, says: []string{"NodePool apps open", "selects a label"},
			happen: func(s *simulated) {
				s.deployCopy("plain", "new", func(d *appsv1.Deployment) {
					d.Spec.Template.Spec.NodeSelector = map[string]string{karpv1.NodePoolLabelKey: "apps"}
				})
			},
			mend: patching("new", `{"spec":{"template":{"spec":{"nodeSelector":null}}}}`),
		},
		"a running Job": {
			after: plan.Finalize, stuck: []string{"backfill"}, says: []string{"is still running"},
			happen: func(s *simulated) { s.startJobOn(s.nodesOfPods("queue-0")[0]) },
			mend:   func(*simulated) { time.Sleep(simulation.JobRun) },
		},
	} {
		t.Run(name, func(t *testing.T) { c.play(t, sc, moments[c.after]) })
	}
}

func TestARollbackPassesOverWhatTheFirstReleasePinned(t *testing.T) {
	sc := scene{start: thaw[snapshot.Snapshot]("start"), plan: must(plan.Read(frozenPath("plan.yaml"))), settings: standbyConfig}
	// A pinned workload has to be able to grow while the rollback is parked.
	served := func(name string) func(*simulated) {
		return func(s *simulated) {
			s.patchDeployment(name, `{"spec":{"replicas":40}}`)
			if d := must(s.Connect().Kube.AppsV1().Deployments("default").Get(s.t.Context(), name, metav1.GetOptions{})); d.Status.ReadyReplicas < 30 {
				s.t.Errorf("no autoscaler serves %s, which has %d pods ready", name, d.Status.ReadyReplicas)
			}
			s.patchDeployment(name, `{"spec":{"replicas":2}}`)
		}
	}
	for name, c := range map[string]mishap{
		"scaled beyond our PDB":  {happen: scaledTo8("web")},
		"paused":                 {happen: pausing("web"), meanwhile: served("web"), stuck: []string{"web"}, says: []string{"which has to stay: it is paused"}},
		"a bad release":          {happen: badReleaseOf("web"), stuck: []string{"web"}, says: []string{"rollout undo"}},
		"its toleration is lost": {happen: patching("web", `{"spec":{"template":{"spec":{"tolerations":null}}}}`)},
		"a copy": {
			happen:    func(s *simulated) { s.deployCopy("web", "copy", func(*appsv1.Deployment) {}) },
			meanwhile: served("copy"), stuck: []string{"copy"}, says: []string{"as a copy of a shifted workload would"},
		},
	} {
		t.Run(name, func(t *testing.T) { c.play(t, sc, leftByTheFirstRelease(sc.start, "cutover")) })
	}
}

// Nothing shows beforehand that the pod will not start, and it might be slow, so this takes the timeout.
func TestASurgeThatNeverStartsIsNamedWithItsPod(t *testing.T) {
	newScene(t, troubled(), byCordon).play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		s.patchDeployment("team/admin", `{"spec":{"template":{"metadata":{"annotations":null}}}}`)
		fix := s.NeverReady(named("admin"))
		err := s.runAs(s.Connect(), migrate.Options{}, backTo(""))
		s.failedWith(err, "but for 1 workload", "it has 1 of 1 pods ready", "kubectl describe pod/admin-")
		if incomplete, ok := errors.AsType[*migrate.Incomplete](err); ok {
			s.assertParked(incomplete.Leftovers)
		}
		fix()
		s.run(backTo(""))
		s.assertNoTrace()
	})
}

func TestAParkedRollbackCanBeAppliedAgain(t *testing.T) {
	newScene(t, troubled(), troubledWave).play(t, func(s *simulated) {
		s.run(through(plan.Drain))
		mishap{happen: badReleaseOf("api"), stuck: []string{"api"}}.rollBack(s)
		s.shipImage("api", "images.example.com/api:1.0.0")
		s.run(through(plan.Retire))
		s.assertRetired()
	})
}

func TestARollbackToCoexistPassesOverWhatCannotMove(t *testing.T) {
	newScene(t, troubled(), troubledWave).play(t, func(s *simulated) {
		s.run(through(plan.Drain))
		s.patchDeployment("web", `{"spec":{"paused":true}}`)
		s.shipBadRelease("api")
		if left, err := s.promptly(backTo(plan.Coexist)); !slices.Equal(namesOf(left, false), []string{"api"}) || !slices.Equal(s.onPools(), []string{"api"}) {
			s.t.Errorf("%v are on the pools, and it ended with: %v", s.onPools(), err)
		}
		s.shipImage("api", "images.example.com/api:1.0.0")
		s.patchDeployment("web", `{"spec":{"paused":false}}`)
		s.run(backTo(plan.Coexist))
		s.run(through(plan.Retire))
		s.assertRetired()
	})
}

func (c mishap) finalize(s *simulated) {
	s.t.Helper()
	left := c.passOver(s, through(plan.Finalize), func(m *migrate.Migration) ([]migrate.Leftover, error) {
		return m.DryRunLeftovers(s.t.Context(), migrate.Request{Through: plan.Finalize})
	})
	for _, node := range s.Snapshot().Kubernetes.Nodes {
		tainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == migrationTaint })
		if tainted && !slices.ContainsFunc(left, func(l migrate.Leftover) bool { return slices.Contains(l.Nodes, node.Name) }) {
			s.t.Errorf("node %s is kept for nobody", node.Name)
		}
	}
}

func TestFinalizePassesOverWhatCannotMove(t *testing.T) {
	sc := newScene(t, troubled(), troubledWave)
	drained := sc.afterEachPhase(t)[plan.Drain]
	for name, c := range map[string]mishap{
		"scaled beyond our PDB":              {happen: scaledTo8("web")},
		"scaled beyond its own PDB":          {happen: scaledTo8("api"), patched: []string{"api"}, says: []string{"PDB default/api allows 1"}},
		"paused":                             {happen: pausing("web"), patched: []string{"web"}, says: []string{"it is paused"}},
		"an ill pod, with a patch":           {happen: anIllPodOf("plain"), recovers: []string{"plain"}},
		"an ill pod, with no patch":          {happen: anIllPodOf("queue"), mend: func(s *simulated) { s.paste("kubectl delete pod/queue-0 -n default") }},
		"no new pod starts":                  noNewPodStarts(plan.Drain),
		"a bad release that leaves it whole": {happen: badReleaseOf("plain"), patched: []string{"plain"}, says: []string{"rollout undo"}},
		"a bad release that uses up its PDB": {happen: badReleaseOf("api"), stuck: []string{"api"}, says: []string{"stuck on a release that does not start"}},
		"a gained volume":                    {happen: gainingAVolume, patched: []string{"plain"}, says: []string{"only one node can attach"}},
		"a full quota":                       {happen: fillingQuota, patched: []string{"web", "api", "plain"}, says: []string{noQuotaLeft}},
		"an exceeded quota":                  {happen: limiting("default", "3"), stuck: []string{"web", "api", "plain"}, says: []string{"ResourceQuota default/budget"}},
		"a small quota on placeholders":      {happen: limiting(plan.Namespace, "2"), patched: []string{"api", "web"}, says: []string{"exceeded quota: budget"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sc.playFrom(t, drained, func(s *simulated) {
				c.finalize(s)
				if len(c.stuck) == 0 {
					// A patch holds up no later phase.
					s.run(through(plan.Retire))
				}
				c.free(s, through(plan.Retire))
				for _, w := range workload.Index(&s.settled().Kubernetes).All {
					if workload.Tolerate.In(w.Template) {
						s.t.Errorf("%s is still patched", w.Ref)
					}
				}
			})
		})
	}
}

// With no placeholder nothing could move, so finalize does not begin. Told to, it names every workload.
func TestFinalizeNamesWhatRefusesPlaceholders(t *testing.T) {
	sc := newScene(t, troubled(), troubledWave)
	drained := sc.afterEachPhase(t)[plan.Drain]
	for cause, happen := range map[string]func(*simulated){"no pause images": refusingPlaceholders, "exceeded quota: budget": limiting(plan.Namespace, "0")} {
		sc.playFrom(t, drained, func(s *simulated) {
			happen(s)
			s.refused(through(plan.Finalize), cause)
			err := s.runAs(s.Connect(), migrate.Options{Ignore: []string{"placeholders"}}, through(plan.Finalize))
			s.failedWith(err, "but for 3 workloads", cause, "To free it:")
		})
	}
}
