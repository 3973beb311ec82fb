package cluster

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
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
	core, apps, batch := kube.CoreV1(), kube.AppsV1(), kube.BatchV1()
	return watches{
		nodes:        newInformer(kube, core.Nodes(), &corev1.Node{}),
		pods:         newInformer(kube, core.Pods(all), &corev1.Pod{}),
		claims:       newInformer(kube, core.PersistentVolumeClaims(all), &corev1.PersistentVolumeClaim{}),
		pdbs:         newInformer(kube, kube.PolicyV1().PodDisruptionBudgets(all), &policyv1.PodDisruptionBudget{}),
		deployments:  newInformer(kube, apps.Deployments(all), &appsv1.Deployment{}),
		replicaSets:  newInformer(kube, apps.ReplicaSets(all), &appsv1.ReplicaSet{}),
		statefulSets: newInformer(kube, apps.StatefulSets(all), &appsv1.StatefulSet{}),
		daemonSets:   newInformer(kube, apps.DaemonSets(all), &appsv1.DaemonSet{}),
		jobs:         newInformer(kube, batch.Jobs(all), &batchv1.Job{}),
		cronJobs:     newInformer(kube, batch.CronJobs(all), &batchv1.CronJob{}),
	}
}

type listWatcher[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// newInformer trims each page of a list as it comes. Where the server cannot stream
// a list, an informer's own transform runs only once all of it is in memory.
func newInformer[List runtime.Object](kube kubernetes.Interface, api listWatcher[List], example runtime.Object) cache.SharedIndexInformer {
	t := &trimmer{}
	source := &cache.ListWatch{
		WatchFuncWithContext: api.Watch,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if options.ResourceVersion == "0" {
				options.ResourceVersion = "" // At "any version" the server ignores the page size.
			}
			page, err := api.List(ctx, options)
			if err != nil {
				return nil, err
			}
			return page, meta.EachListItem(page, func(item runtime.Object) error { t.trim(item); return nil })
		},
	}
	informer := cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(source, kube), example, 0, nil)
	_ = informer.SetTransform(t.trimmedCopy) // It fails only once the informer runs.
	return informer
}

// trimmedCopy is an informer's transform. The copy lets go of the page that the item
// came in, and spares the original, which a client that is no real server's may share.
func (t *trimmer) trimmedCopy(item any) (any, error) {
	if _, ok := item.(runtime.Object); !ok {
		return item, nil
	}
	original := reflect.ValueOf(item).Elem()
	copied := reflect.New(original.Type())
	copied.Elem().Set(original)
	object, _ := copied.Interface().(runtime.Object)
	t.trim(object)
	return object, nil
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
