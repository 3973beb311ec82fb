package migrate_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// disturbance is one thing that people and their pipelines do to a cluster.
type disturbance struct {
	name string
	// do may choose another workload than the one it is given. It returns the one it disturbed, or nil if it could not.
	do func(*disturber, *app) *app
	// beforeCutover is for one that would be the user's own mistake if no preflight came between it and the end of Cluster Autoscaler.
	beforeCutover bool
	// incident is for one that may keep a workload from moving.
	incident bool
}

// disturbances drive both the simulation and the sandbox.
var disturbances = []disturbance{
	{name: "client-side apply", do: func(d *disturber, w *app) *app { return d.redeploy(d.maybeRelease(w), d.applyClientSide) }},
	{name: "server-side apply", do: func(d *disturber, w *app) *app { return d.redeploy(d.maybeRelease(w), d.applyServerSide) }},
	{name: "replace", do: func(d *disturber, w *app) *app { return d.redeploy(d.maybeRelease(w), d.replace) }},
	{name: "rollout undo", do: (*disturber).undo},
	{name: "scale up", do: func(d *disturber, w *app) *app { return d.scale(w, min(2*w.replicas(), 8)) }},
	{name: "scale down", do: (*disturber).scaleDown},
	{name: "bad release", incident: true, do: func(d *disturber, w *app) *app { return d.redeploy(d.releaseBroken(w), d.applyClientSide) }},
	{name: "a pod falls ill", incident: true, do: (*disturber).sicken},
	{name: "new workload", do: func(d *disturber, _ *app) *app { return d.arrive(fixtures.Workload{Replicas: 2, CPU: "600m"}, nil) }},
	{name: "new unwell workload", do: func(d *disturber, _ *app) *app {
		return d.arrive(fixtures.Workload{Replicas: 2}, func(w *app) { d.releaseBroken(w) })
	}},
	{name: "new workload that is not safe to evict", do: func(d *disturber, _ *app) *app {
		return d.arrive(fixtures.Workload{Replicas: 2, SafeToEvict: "false"}, d.sufferNoProtection)
	}},
	{name: "new workload that selects its group", beforeCutover: true, do: func(d *disturber, _ *app) *app {
		return d.arrive(fixtures.Workload{Replicas: 2, NodeSelector: map[string]string{"eks.amazonaws.com/nodegroup": restlessGroup}}, func(w *app) {
			w.suffer("selects its group", func() { d.redeploy(w.edit(func(t *corev1.PodTemplateSpec) { t.Spec.NodeSelector = nil }), d.replace) })
		})
	}},
	{name: "copy of a live workload", do: func(d *disturber, original *app) *app {
		live := workload.TemplateOf(d.live(original)).Spec
		return d.arrive(fixtures.Workload{Replicas: 2}, func(w *app) {
			spec := &w.template().Spec
			spec.Tolerations, spec.Affinity, w.ownMarks = live.Tolerations, live.Affinity, true
		})
	}},
	{name: "new workload that preempts", do: func(d *disturber, _ *app) *app {
		return d.arrive(fixtures.Workload{Replicas: 2, CPU: "1200m"}, func(w *app) { w.template().Spec.PriorityClassName = "urgent" })
	}},
	{name: "release at a low priority", do: func(d *disturber, w *app) *app {
		return d.redeploy(w.edit(func(t *corev1.PodTemplateSpec) { t.Spec.PriorityClassName = "spare" }), d.applyClientSide)
	}},
	{name: "default PriorityClass", do: (*disturber).addDefaultClass},
	{name: "full quota", incident: true, do: (*disturber).fillQuota},
}

const (
	restlessGroup = "apps"
	// brokenTag is that of an image which never gets ready. With crashingTag the kubelet also says so at once.
	brokenTag   = "broken"
	crashingTag = brokenTag + "-crashing"
)

// restless is the cluster to disturb. Each workload but the bystander has a namespace to itself, so that a quota troubles one alone.
func restless() *fixtures.Cluster {
	c := fixtures.NewCluster("restless")
	c.Kubernetes.DaemonSets = c.Kubernetes.DaemonSets[:1]
	c.Kubernetes.PriorityClasses = []*schedulingv1.PriorityClass{
		{ObjectMeta: metav1.ObjectMeta{Name: "spare"}, Value: -5}, {ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Value: 1000},
	}
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: restlessGroup, Nodes: 3, Min: 2, Max: 20})
	// Any redeploy of a workload that has tolerations of its own drops ours.
	own := tolerating("dedicated")
	c.AddDaemonSet(fixtures.Workload{Name: "agent"})
	c.AddDeployment(fixtures.Workload{Name: "bystander", Replicas: 2})
	c.AddDeployment(fixtures.Workload{Namespace: "shop", Name: "api", Replicas: 4, CPU: "300m", Tolerations: own})
	c.AddPDB(c.AddDeployment(fixtures.Workload{Namespace: "site", Name: "front", Replicas: 2, CPU: "400m", SafeToEvict: "false", Tolerations: own}), "front", 1)
	c.AddDeployment(fixtures.Workload{Namespace: "mail", Name: "mailer"})
	c.AddDeployment(fixtures.Workload{Namespace: "data", Name: "cruncher", Replicas: 2, CPU: "500m"}).Spec.Template.Spec.PriorityClassName = "spare"
	c.AddPDB(c.AddStatefulSet(fixtures.Workload{Namespace: "bus", Name: "queue", Replicas: 2, CPU: "300m"}, ""), "queue", 1)
	for _, w := range workload.Index(&c.Kubernetes).All {
		*w.Template.Spec.TerminationGracePeriodSeconds = 1
	}
	return c
}

func (d *disturber) sufferNoProtection(w *app) {
	w.suffer("is not in the plan, and needs protection", func() {
		d.redeploy(w.edit(func(t *corev1.PodTemplateSpec) { workload.DoNotDisrupt.Apply(t) }), d.applyClientSide)
	})
}

func isBroken(spec *corev1.PodSpec) bool {
	return strings.Contains(spec.Containers[0].Image, brokenTag)
}

func (d *disturber) release(w *app, tag string) *app {
	d.serial++
	return w.edit(func(t *corev1.PodTemplateSpec) {
		t.Spec.Containers[0].Image = fmt.Sprintf("images.example.com/%s:%s-%d", w.Name, tag, d.serial)
	})
}

func (d *disturber) releaseBroken(w *app) *app {
	return d.release(w, lo.Ternary(d.random.IntN(2) == 0, brokenTag, crashingTag))
}

// maybeRelease leaves half of all redeploys unchanged, as a sync does.
func (d *disturber) maybeRelease(w *app) *app {
	if d.random.IntN(2) == 0 {
		return w
	}
	return d.release(w, "good")
}

func (d *disturber) applyClientSide(w *app) error { return d.kubectl.Apply(w.manifest) }

func (d *disturber) replace(w *app) error { return d.kubectl.Replace(w.manifest) }

// applyServerSide forces its way past the user's other tools, but must not have to for us.
// The API server makes us a manager with each patch, until our next request; so that holds only between runs.
func (d *disturber) applyServerSide(w *app) error {
	err := d.kubectl.ApplyServerSide(w.manifest, "helm", false)
	if err == nil || !strings.Contains(err.Error(), "conflict") {
		return err
	}
	if !d.running && strings.Contains(err.Error(), `"`+plan.ManagedBy+`"`) {
		d.t.Errorf("a server-side apply of %s conflicts with us: %v", w, err)
	}
	return d.kubectl.ApplyServerSide(w.manifest, "helm", true)
}

func (d *disturber) redeploy(w *app, how func(*app) error) *app {
	before := d.live(w)
	if err := how(w); err != nil {
		d.t.Errorf("redeploying %s: %v", w, err)
	}
	after := d.live(w)
	d.watcher.Redeployed(before, after)
	was, is := workload.TemplateOf(before), workload.TemplateOf(after)
	w.image, w.redeployed = is.Spec.Containers[0].Image, true
	w.ownMarks = w.ownMarks || !lo.Every(marksIn(was), marksIn(is))
	if w.arrived && workload.DoNotDisrupt.In(w.template()) && !workload.DoNotDisrupt.In(is) {
		// An undo has taken back their own fix.
		d.sufferNoProtection(w)
	}
	if isBroken(&is.Spec) {
		d.sufferBadRelease(w)
	} else if w.Kind == workload.Deployment {
		delete(w.troubles, badRelease)
	}
	return w
}

const badRelease = "has a release that cannot start"

func (d *disturber) sufferBadRelease(w *app) {
	w.suffer(badRelease, func() {
		d.redeploy(d.release(w, "good"), d.applyClientSide)
		// A StatefulSet waits for ever for the pod of the bad release.
		for _, pod := range d.podsOf(w) {
			if w.Kind == workload.StatefulSet && isBroken(&pod.Spec) {
				d.check(d.kube.CoreV1().Pods(w.Namespace).Delete(d.t.Context(), pod.Name, metav1.DeleteOptions{}))
			}
		}
	})
}

// undo takes a Deployment that has a history, since the simulation keeps none of StatefulSets.
func (d *disturber) undo(*app) *app {
	sets := must(d.kube.AppsV1().ReplicaSets("").List(d.t.Context(), metav1.ListOptions{})).Items
	w := d.pick(func(w *app) bool {
		return lo.CountBy(sets, func(set appsv1.ReplicaSet) bool { return set.OwnerReferences[0].Name == w.Name }) > 1 && w.undoable
	})
	if w == nil {
		return nil
	}
	return d.redeploy(w, func(w *app) error { return d.kubectl.Undo(w.manifest.(*appsv1.Deployment)) })
}

// scale does as an HPA would, and keeps the manifest in step.
func (d *disturber) scale(w *app, replicas int32) *app {
	if replicas == w.replicas() {
		return nil
	}
	patch, options := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{FieldManager: "hpa"}
	var err error
	switch manifest := w.manifest.(type) {
	case *appsv1.Deployment:
		manifest.Spec.Replicas = &replicas
		_, err = d.kube.AppsV1().Deployments(w.Namespace).Patch(d.t.Context(), w.Name, types.MergePatchType, patch, options)
	case *appsv1.StatefulSet:
		manifest.Spec.Replicas = &replicas
		_, err = d.kube.AppsV1().StatefulSets(w.Namespace).Patch(d.t.Context(), w.Name, types.MergePatchType, patch, options)
	}
	d.check(err)
	const outgrown = "rolls out two pods at once, which a PDB of one forbids"
	if delete(w.troubles, outgrown); replicas == 8 && w.Kind == workload.Deployment {
		w.suffer(outgrown, func() { d.scale(w, 4) })
	}
	return w
}

func (d *disturber) scaleDown(*app) *app {
	w := d.pick(func(w *app) bool { return w.replicas() > 2 })
	if w == nil {
		return nil
	}
	return d.scale(w, w.replicas()/2)
}

func (d *disturber) sicken(w *app) *app {
	pods := slices.DeleteFunc(d.podsOf(w), func(pod corev1.Pod) bool { return !isReady(pod) })
	if len(pods) == 0 {
		return nil
	}
	ill := pods[d.random.IntN(len(pods))]
	d.watcher.FellIll(&ill)
	w.suffer("has the ill pod "+ill.Name, d.neverReady(func(pod *corev1.Pod) bool { return pod.UID == ill.UID }))
	_, err := d.kube.CoreV1().Pods(w.Namespace).Patch(d.t.Context(), ill.Name, types.StrategicMergePatchType,
		[]byte(`{"status":{"conditions":[{"type":"Ready","status":"False","lastTransitionTime":`+asJSON(metav1.Now())+`}]}}`), metav1.PatchOptions{}, "status")
	d.check(err)
	return w
}

// arrive deploys a Deployment that no plan knows.
func (d *disturber) arrive(spec fixtures.Workload, prepare func(*app)) *app {
	spec.Name = fmt.Sprintf("late-%c", 'a'+len(d.apps))
	w := appOf(fixtures.NewCluster("late").AddDeployment(spec))
	*w.template().Spec.TerminationGracePeriodSeconds = 1
	if prepare != nil {
		prepare(w)
	}
	// Its first revision may select the group, and going back to that after cutover would be the user's own mistake.
	w.undoable, w.image, w.arrived = len(spec.NodeSelector) == 0, w.template().Spec.Containers[0].Image, true
	if isBroken(&w.template().Spec) {
		d.sufferBadRelease(w)
	}
	d.check(d.applyClientSide(w))
	d.apps = append(d.apps, w)
	return w
}

// addDefaultClass makes every new pod outrank the running ones, and ours too unless they have a class.
func (d *disturber) addDefaultClass(w *app) *app {
	if d.hasDefaultClass {
		return nil
	}
	d.hasDefaultClass = true
	_, err := d.kube.SchedulingV1().PriorityClasses().Create(d.t.Context(),
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "usual"}, Value: 100, GlobalDefault: true}, metav1.CreateOptions{})
	d.check(err)
	return w
}

const fullQuota = "has a full quota"

func (d *disturber) fillQuota(*app) *app {
	w := d.pick(func(w *app) bool { return !w.arrived && w.troubles[fullQuota] == nil })
	if w == nil {
		return nil
	}
	quotas, name := d.kube.CoreV1().ResourceQuotas(w.Namespace), "cap-"+w.Namespace
	_, err := quotas.Create(d.t.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(w.replicas()), resource.DecimalSI)}},
	}, metav1.CreateOptions{})
	d.check(err)
	w.suffer(fullQuota, func() { d.check(quotas.Delete(d.t.Context(), name, metav1.DeleteOptions{})) })
	return w
}
