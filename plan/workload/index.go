package workload

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// Set is the workloads of one cluster.
type Set struct {
	// All is sorted by Ref.
	All []*Workload

	byRef map[Ref]*Workload
	// parents leads from a ReplicaSet or Job to its controller; to itself if it has none.
	parents map[Ref]Ref
}

// Get returns the named workload, or nil.
func (s *Set) Get(ref Ref) *Workload { return s.byRef[ref] }

// Of returns the workload that a pod belongs to. It is nil for a mirror pod,
// and may be nil for a finished one.
func (s *Set) Of(pod *corev1.Pod) *Workload { return s.byRef[s.ownerOf(pod)] }

// Index groups a cluster's objects into workloads.
func Index(k *snapshot.Kubernetes) *Set {
	s := &Set{byRef: map[Ref]*Workload{}, parents: map[Ref]Ref{}}
	s.addControllers(k)
	for _, pod := range k.Pods {
		if !IsFinished(pod) && !IsMirror(pod) {
			s.addPod(pod)
		}
	}
	for _, w := range s.All {
		if !w.Scalable() || w.Object == nil {
			w.Replicas = int32(len(w.Pods))
		}
	}
	slices.SortFunc(s.All, func(a, b *Workload) int { return a.Ref.Compare(b.Ref) })
	s.attachHPAs(k.HPAs)
	s.attachPDBs(k.PDBs)
	s.attachClaims(k.Claims)
	return s
}

func (s *Set) addControllers(k *snapshot.Kubernetes) {
	for _, d := range k.Deployments {
		s.add(Deployment, d, d.Spec.Selector, d.Spec.Replicas)
	}
	for _, set := range k.StatefulSets {
		s.add(StatefulSet, set, set.Spec.Selector, set.Spec.Replicas)
	}
	for _, set := range k.DaemonSets {
		s.add(DaemonSet, set, set.Spec.Selector, nil)
	}
	for _, cron := range k.CronJobs {
		s.add(CronJob, cron, nil, nil)
	}
	for _, set := range k.ReplicaSets {
		if !s.adopted(ReplicaSet, set) {
			s.add(ReplicaSet, set, set.Spec.Selector, set.Spec.Replicas)
		}
	}
	for _, job := range k.Jobs {
		// An operator's Job still runs to completion, so only a CronJob stands in for it.
		if owner := metav1.GetControllerOfNoCopy(job); owner != nil && owner.Kind == CronJob {
			s.adopted(Job, job)
		} else if !hasEnded(job) {
			s.add(Job, job, job.Spec.Selector, nil)
		}
	}
}

// hasEnded also goes by conditions, since a Job that failed has no completion time.
func hasEnded(job *batchv1.Job) bool {
	return job.Status.CompletionTime != nil || slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}

// adopted records the object's controller, and reports whether it has one.
func (s *Set) adopted(kind string, object metav1.Object) bool {
	ref := Ref{kind, object.GetNamespace(), object.GetName()}
	s.parents[ref] = ref
	owner := metav1.GetControllerOfNoCopy(object)
	if owner != nil {
		s.parents[ref] = Ref{owner.Kind, ref.Namespace, owner.Name}
	}
	return owner != nil
}

func (s *Set) add(kind string, object metav1.Object, selector *metav1.LabelSelector, replicas *int32) {
	s.insert(&Workload{
		Ref: Ref{kind, object.GetNamespace(), object.GetName()}, Object: object,
		Template: TemplateOf(object), Selector: selector, Replicas: ptr.Deref(replicas, 1),
	})
}

func (s *Set) insert(w *Workload) {
	s.byRef[w.Ref] = w
	s.All = append(s.All, w)
}

func (s *Set) addPod(pod *corev1.Pod) {
	ref := s.ownerOf(pod)
	w := s.byRef[ref]
	if w == nil {
		w = &Workload{Ref: ref, Template: &corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec,
		}}
		w.Template.Spec.NodeName = ""
		if ref.Kind == Pod {
			w.Object = pod
		}
		s.insert(w)
	}
	w.Pods = append(w.Pods, pod)
}

func (s *Set) ownerOf(pod *corev1.Pod) Ref {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return Ref{Pod, pod.Namespace, pod.Name}
	}
	ref := Ref{owner.Kind, pod.Namespace, owner.Name}
	if parent, known := s.parents[ref]; known {
		return parent
	}
	// Dumps often lack ReplicaSets, but a Deployment's are named after it.
	if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; owner.Kind == ReplicaSet && hash != "" {
		if name, found := strings.CutSuffix(owner.Name, "-"+hash); found {
			return Ref{Deployment, pod.Namespace, name}
		}
	}
	return ref
}
