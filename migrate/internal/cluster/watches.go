package cluster

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	batchinformers "k8s.io/client-go/informers/batch/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	policyinformers "k8s.io/client-go/informers/policy/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

type watches struct {
	nodes, pods, claims, pdbs                          cache.SharedIndexInformer
	deployments, replicaSets, statefulSets, daemonSets cache.SharedIndexInformer
	jobs, cronJobs                                     cache.SharedIndexInformer
}

func newWatches(kube kubernetes.Interface) watches {
	const all = metav1.NamespaceAll
	return watches{
		nodes:        coreinformers.NewNodeInformer(kube, 0, nil),
		pods:         coreinformers.NewPodInformer(kube, all, 0, nil),
		claims:       coreinformers.NewPersistentVolumeClaimInformer(kube, all, 0, nil),
		pdbs:         policyinformers.NewPodDisruptionBudgetInformer(kube, all, 0, nil),
		deployments:  appsinformers.NewDeploymentInformer(kube, all, 0, nil),
		replicaSets:  appsinformers.NewReplicaSetInformer(kube, all, 0, nil),
		statefulSets: appsinformers.NewStatefulSetInformer(kube, all, 0, nil),
		daemonSets:   appsinformers.NewDaemonSetInformer(kube, all, 0, nil),
		jobs:         batchinformers.NewJobInformer(kube, all, 0, nil),
		cronJobs:     batchinformers.NewCronJobInformer(kube, all, 0, nil),
	}
}

func (w watches) all() []cache.SharedIndexInformer {
	return []cache.SharedIndexInformer{
		w.nodes, w.pods, w.claims, w.pdbs, w.deployments, w.replicaSets, w.statefulSets, w.daemonSets, w.jobs, w.cronJobs,
	}
}

func (w watches) objects() *snapshot.Kubernetes {
	return &snapshot.Kubernetes{
		Nodes:        list[*corev1.Node](w.nodes),
		Pods:         list[*corev1.Pod](w.pods),
		Claims:       list[*corev1.PersistentVolumeClaim](w.claims),
		PDBs:         list[*policyv1.PodDisruptionBudget](w.pdbs),
		Deployments:  list[*appsv1.Deployment](w.deployments),
		ReplicaSets:  list[*appsv1.ReplicaSet](w.replicaSets),
		StatefulSets: list[*appsv1.StatefulSet](w.statefulSets),
		DaemonSets:   list[*appsv1.DaemonSet](w.daemonSets),
		Jobs:         list[*batchv1.Job](w.jobs),
		CronJobs:     list[*batchv1.CronJob](w.cronJobs),
	}
}

func list[T metav1.Object](informer cache.SharedIndexInformer) []T {
	items := informer.GetStore().List()
	objects := make([]T, 0, len(items))
	for _, item := range items {
		if object, ok := item.(T); ok {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}
