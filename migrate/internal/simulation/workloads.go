package simulation

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

const revisionLabel = appsv1.ControllerRevisionHashLabelKey

type revision struct {
	generation int64
	hash       string
}

func (c *Cluster) revisionOf(owner object, template *corev1.PodTemplateSpec) string {
	known, found := c.revisions[owner.GetUID()]
	if !found || known.generation != owner.GetGeneration() {
		bare := *template
		bare.Labels = lo.OmitByKeys(bare.Labels, []string{appsv1.DefaultDeploymentUniqueLabelKey})
		known = revision{owner.GetGeneration(), fmt.Sprintf("%08x", crc32.ChecksumIEEE(lo.Must(json.Marshal(bare))))}
		c.revisions[owner.GetUID()] = known
	}
	return known.hash
}

// withRevision marks a snapshot's pod as made from its controller's present template.
func (c *Cluster) withRevision(pod *corev1.Pod) *corev1.Pod {
	for _, set := range all[*appsv1.StatefulSet](c) {
		if metav1.IsControlledBy(pod, set) {
			pod.Labels[revisionLabel] = c.revisionOf(set, &set.Spec.Template)
		}
	}
	for _, set := range all[*appsv1.DaemonSet](c) {
		if metav1.IsControlledBy(pod, set) {
			pod.Labels[revisionLabel] = c.revisionOf(set, &set.Spec.Template)
		}
	}
	return pod
}

func ownedBy[T object](c *Cluster, owner object) (owned []T) {
	uid := owner.GetUID()
	for _, r := range c.tables[reflect.TypeFor[T]().Elem().Name()] {
		if owners := r.GetOwnerReferences(); len(owners) > 0 && owners[0].UID == uid {
			o, _ := r.object.(T)
			owned = append(owned, o)
		}
	}
	return owned
}

func controller(owner object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kindOf(owner)))}
}

func newPod(owner object, suffix string, template *corev1.PodTemplateSpec, more labels.Set) *corev1.Pod {
	return &corev1.Pod{Spec: template.Spec, Status: corev1.PodStatus{Phase: corev1.PodPending}, ObjectMeta: metav1.ObjectMeta{
		Namespace: owner.GetNamespace(), Name: owner.GetName() + "-" + suffix, OwnerReferences: controller(owner),
		Labels: labels.Merge(template.Labels, more), Annotations: template.Annotations,
	}}
}

func setStatus[O, S any, P interface {
	*O
	object
}](c *Cluster, o P, status S, field func(P) *S) {
	if !reflect.DeepEqual(field(o), &status) {
		next := *o
		*field(&next) = status
		c.put(P(&next))
	}
}

func count(pods []*corev1.Pod, test func(*corev1.Pod) bool) int32 {
	return int32(lo.CountBy(pods, test))
}

func ofRevision(hash string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return isLive(pod) && pod.Labels[revisionLabel] == hash }
}

// runDeployments rolls every Deployment by its rollingUpdate.
func (c *Cluster) runDeployments() {
	for _, d := range all[*appsv1.Deployment](c) {
		sets, hash := ownedBy[*appsv1.ReplicaSet](c, d), c.revisionOf(d, &d.Spec.Template)
		current, found := lo.Find(sets, func(set *appsv1.ReplicaSet) bool { return c.revisionOf(set, &set.Spec.Template) == hash })
		if !found {
			current = c.newReplicaSet(d, hash)
		}
		status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation, UpdatedReplicas: current.Status.Replicas}
		var asked, spare int32
		for _, set := range sets {
			asked += *set.Spec.Replicas
			status.Replicas += set.Status.Replicas
			status.ReadyReplicas += set.Status.ReadyReplicas
			spare += min(*set.Spec.Replicas, count(ownedBy[*corev1.Pod](c, set), isReady))
		}
		status.AvailableReplicas = status.ReadyReplicas

		wanted, update := *d.Spec.Replicas, ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		surge, unavailable := share(update.MaxSurge, wanted, true), share(update.MaxUnavailable, wanted, false)
		if surge == 0 {
			unavailable = max(unavailable, 1)
		}
		c.scale(current, min(wanted, *current.Spec.Replicas+max(0, wanted+surge-asked)))
		spare -= wanted - unavailable
		for _, set := range lo.Without(sets, current) {
			ready := min(*set.Spec.Replicas, count(ownedBy[*corev1.Pod](c, set), isReady))
			cut := max(0, min(spare, ready))
			spare -= cut
			c.scale(set, ready-cut)
		}
		setStatus(c, d, status, func(o *appsv1.Deployment) *appsv1.DeploymentStatus { return &o.Status })
	}
}

func (c *Cluster) newReplicaSet(d *appsv1.Deployment, hash string) *appsv1.ReplicaSet {
	template := d.Spec.Template
	template.Labels = labels.Merge(template.Labels, labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash})
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name + "-" + hash, OwnerReferences: controller(d)},
		Spec:       appsv1.ReplicaSetSpec{Replicas: ptr.To[int32](0), Template: template, Selector: &metav1.LabelSelector{MatchLabels: template.Labels}},
	}
	c.put(set)
	return set
}

func (c *Cluster) scale(set *appsv1.ReplicaSet, replicas int32) {
	if *set.Spec.Replicas != replicas {
		next := *set
		next.Spec.Replicas = &replicas
		c.put(&next)
	}
}

func (c *Cluster) runReplicaSets() {
	for _, set := range all[*appsv1.ReplicaSet](c) {
		wanted := int(*set.Spec.Replicas)
		orphan := len(set.OwnerReferences) > 0 && named[*appsv1.Deployment](c, set.Namespace, set.OwnerReferences[0].Name) == nil
		if orphan {
			wanted = 0
		}
		live := slices.DeleteFunc(ownedBy[*corev1.Pod](c, set), func(pod *corev1.Pod) bool { return !isLive(pod) })
		for range wanted - len(live) {
			c.put(newPod(set, c.unique(), &set.Spec.Template, nil))
		}
		if len(live) > wanted {
			ready, starting := lo.FilterReject(live, func(pod *corev1.Pod, _ int) bool { return isReady(pod) })
			live = append(ready, starting...)
			for _, pod := range live[wanted:] {
				c.deletePod(pod, nil)
			}
			live = live[:wanted]
		}
		if orphan {
			c.remove(set)
			continue
		}
		ready := count(live, isReady)
		setStatus(c, set, appsv1.ReplicaSetStatus{Replicas: int32(wanted), ReadyReplicas: ready, AvailableReplicas: ready},
			func(o *appsv1.ReplicaSet) *appsv1.ReplicaSetStatus { return &o.Status })
	}
}

// runStatefulSets starts pods in order, replaces them from the last while all are ready, and scales down at once.
func (c *Cluster) runStatefulSets() {
	for _, set := range all[*appsv1.StatefulSet](c) {
		pods, hash := ownedBy[*corev1.Pod](c, set), c.revisionOf(set, &set.Spec.Template)
		var outdated *corev1.Pod
		for i := range int(*set.Spec.Replicas) {
			pod := named[*corev1.Pod](c, set.Namespace, set.Name+"-"+strconv.Itoa(i))
			if pod == nil {
				c.put(newPod(set, strconv.Itoa(i), &set.Spec.Template, labels.Set{revisionLabel: hash}))
			}
			if pod == nil || !isReady(pod) {
				outdated = nil
				break
			}
			if pod.Labels[revisionLabel] != hash {
				outdated = pod
			}
		}
		for _, pod := range pods {
			if ordinal, _ := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-")); ordinal >= int(*set.Spec.Replicas) {
				c.deletePod(pod, nil)
			}
		}
		if outdated != nil {
			c.deletePod(outdated, nil)
		}
		setStatus(c, set, appsv1.StatefulSetStatus{
			ObservedGeneration: set.Generation, Replicas: int32(len(pods)),
			ReadyReplicas: count(pods, isReady), UpdatedReplicas: count(pods, ofRevision(hash)),
		}, func(o *appsv1.StatefulSet) *appsv1.StatefulSetStatus { return &o.Status })
	}
}

func (c *Cluster) runDaemonSets() {
	nodes := all[*corev1.Node](c)
	for _, set := range all[*appsv1.DaemonSet](c) {
		pods, hash := ownedBy[*corev1.Pod](c, set), c.revisionOf(set, &set.Spec.Template)
		status := appsv1.DaemonSetStatus{ObservedGeneration: set.Generation, NumberReady: count(pods, isReady)}
		var outdated []*corev1.Pod
		for _, node := range nodes {
			pod, present := lo.Find(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
			belongs := admits(node, &set.Spec.Template.Spec)
			switch {
			case belongs && !present:
				pod = newPod(set, c.unique(), &set.Spec.Template, labels.Set{revisionLabel: hash})
				pod.Spec.NodeName = node.Name
				c.put(pod)
			case !present:
			case pod.Labels[revisionLabel] != hash:
				outdated = append(outdated, pod)
			case belongs:
				status.UpdatedNumberScheduled++
			}
			if belongs {
				status.DesiredNumberScheduled++
			}
		}
		update := ptr.Deref(set.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{MaxUnavailable: ptr.To(intstr.FromInt32(1))})
		spare := max(1, share(update.MaxUnavailable, status.DesiredNumberScheduled, true)) - (status.DesiredNumberScheduled - status.NumberReady)
		for _, pod := range outdated {
			if isReady(pod) {
				spare--
			}
			if !isReady(pod) || spare >= 0 {
				c.deletePod(pod, nil)
			}
		}
		setStatus(c, set, status, func(o *appsv1.DaemonSet) *appsv1.DaemonSetStatus { return &o.Status })
	}
}

// runJobs completes the snapshot's Jobs. It starts none.
func (c *Cluster) runJobs() {
	for _, job := range all[*batchv1.Job](c) {
		if done := count(ownedBy[*corev1.Pod](c, job), isFinished); job.Status.CompletionTime == nil && done >= ptr.Deref(job.Spec.Completions, 1) {
			edit(c, job, func(job *batchv1.Job) {
				job.Status = batchv1.JobStatus{Succeeded: done, CompletionTime: ptr.To(metav1.Now())}
			})
		}
	}
}
