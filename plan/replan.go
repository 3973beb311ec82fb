package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Namespace holds the journal, the lock and the pods that a migration itself runs.
const Namespace = "karpenter-migrate"

// progress is what a migration that is under way has left in the cluster.
type progress struct {
	// patched holds the workloads that carry the migration's toleration.
	patched map[workload.Ref]bool
	// pastCutover is set once the pools take any pod.
	pastCutover bool
}

// withoutOwnChanges returns the cluster as it would be had no phase run, so that
// planning again in the middle of a migration decides the same.
func withoutOwnChanges(s *snapshot.Snapshot) (*snapshot.Snapshot, progress) {
	clean, done := *s, progress{patched: map[workload.Ref]bool{}}
	k := &clean.Kubernetes
	for _, pool := range k.NodePools {
		if isOurs(pool) && !slices.ContainsFunc(pool.Spec.Template.Spec.Taints, isMigrationTaint) {
			done.pastCutover = true
		}
	}
	k.NodePools, k.NodeClasses, k.PDBs = others(k.NodePools), others(k.NodeClasses), others(k.PDBs)
	k.Pods, k.Jobs, k.ReplicaSets = outsideNamespace(k.Pods), outsideNamespace(k.Jobs), outsideNamespace(k.ReplicaSets)
	k.Deployments = unpatched(outsideNamespace(k.Deployments), workload.Deployment, (*appsv1.Deployment).DeepCopy, done)
	k.DaemonSets = unpatched(k.DaemonSets, workload.DaemonSet, (*appsv1.DaemonSet).DeepCopy, done)
	return &clean, done
}

func isOurs(object metav1.Object) bool { return object.GetLabels()[ManagedByLabel] == ManagedBy }

func isMigrationTaint(taint corev1.Taint) bool { return taint.Key == workload.MigrationTaintKey }

func others[T metav1.Object](objects []T) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(object T) bool { return isOurs(object) })
}

func outsideNamespace[T metav1.Object](objects []T) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(object T) bool { return object.GetNamespace() == Namespace })
}

func unpatched[T metav1.Object](objects []T, kind string, deepCopy func(T) T, done progress) []T {
	objects = slices.Clone(objects)
	for i, object := range objects {
		// A pin that comes without our toleration is the user's own.
		if !workload.Tolerate.In(workload.TemplateOf(object)) {
			continue
		}
		done.patched[workload.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}] = true
		objects[i] = deepCopy(object)
		workload.Tolerate.Revert(workload.TemplateOf(objects[i]))
		if kind != workload.DaemonSet {
			workload.Pin.Revert(workload.TemplateOf(objects[i]))
		}
	}
	return objects
}
