package migrate_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// isWork is true of a pod that ends: a Job's, a runner, a task.
func isWork(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever && !strings.HasSuffix(pod.Name, "-listener")
}

// ownerName is what the watcher calls the workload of a pod that ends.
func ownerName(pod *corev1.Pod) string {
	owner := lo.FromPtrOr(metav1.GetControllerOf(pod), metav1.OwnerReference{Kind: "Pod", Name: pod.Name})
	return owner.Kind + "/" + pod.Namespace + "/" + owner.Name
}

// prolongWork has the pods that end run for two to five minutes, or forever, and the Jobs never run out of them.
func prolongWork(s *snapshot.Snapshot, forever bool) {
	prolong := func(meta *metav1.ObjectMeta, i int) {
		life := lo.Ternary(forever, "forever", fmt.Sprint(120+i*37%180, "s"))
		meta.Annotations = lo.Assign(meta.Annotations, map[string]string{sandbox.RunForAnnotation: life})
	}
	for i, pod := range s.Kubernetes.Pods {
		if isWork(pod) {
			prolong(&pod.ObjectMeta, i)
		}
	}
	for i, job := range s.Kubernetes.Jobs {
		job.Spec.Completions, job.Spec.BackoffLimit = new(int32(1000)), new(int32(1000))
		prolong(&job.Spec.Template.ObjectMeta, i)
	}
}

// steadyWork starts a like pod for each that ends and is no Job's, and counts the pods that are stopped.
type steadyWork struct {
	pods corelisters.PodLister
	// wanted is how many pods that end ran at first.
	wanted           int
	moved, evictions atomic.Int32
}

func (r *rig) keepWorkGoing() *steadyWork {
	ctx, factory := r.t.Context(), informers.NewSharedInformerFactory(r.Client, 0)
	w := &steadyWork{pods: factory.Core().V1().Pods().Lister()}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	first := must(w.pods.List(labels.Everything()))
	current, original := map[string]*corev1.Pod{}, map[string]bool{}
	for _, pod := range first {
		if original[string(pod.UID)] = true; !isWork(pod) {
			continue
		}
		if !strings.HasPrefix(ownerName(pod), "Job/") {
			current[pod.Namespace+"/"+pod.Name] = pod
			w.wanted++
		} else if pod.Status.Phase == corev1.PodRunning {
			w.wanted++
		}
	}
	must(factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(gone any) {
		pod, known := gone.(*corev1.Pod)
		if known && pod.Namespace != plan.Namespace && pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodSucceeded && !strings.HasPrefix(ownerName(pod), "DaemonSet/") {
			w.evictions.Add(1)
			w.moved.Add(lo.Ternary[int32](original[string(pod.UID)], 1, 0))
		}
	}}))

	var running sync.WaitGroup
	r.t.Cleanup(running.Wait)
	loaded := maps.Clone(current)
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			for key, last := range current {
				live, err := w.pods.Pods(last.Namespace).Get(last.Name)
				if err == nil && live.Status.Phase != corev1.PodSucceeded {
					if w.driverHasEnded(live) {
						ended := live.DeepCopy()
						ended.Status.Phase = corev1.PodSucceeded
						_, _ = r.Client.CoreV1().Pods(live.Namespace).UpdateStatus(ctx, ended, metav1.UpdateOptions{}) // The next pass tries again.
					}
					continue
				}
				next := successorOf(loaded[key], current)
				// One that has succeeded stays, and keeps its name.
				if next.Name = last.Name; err == nil {
					next.Name = fmt.Sprint(loaded[key].Name, "-", time.Now().Unix())
				}
				// A failure, as when the cache lags, is tried again.
				if created, err := r.Client.CoreV1().Pods(next.Namespace).Create(ctx, next, metav1.CreateOptions{}); err == nil {
					current[key] = created
				}
			}
		}, 2*time.Second)
	})
	return w
}

// driverHasEnded finds an executor that Spark would end. Left to run, it would be deleted with its driver's node.
func (w *steadyWork) driverHasEnded(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind != "Pod" {
		return false
	}
	driver, err := w.pods.Pods(pod.Namespace).Get(owner.Name)
	return err == nil && driver.Status.Phase == corev1.PodSucceeded
}

func successorOf(loaded *corev1.Pod, current map[string]*corev1.Pod) *corev1.Pod {
	loaded = loaded.DeepCopy()
	next := &corev1.Pod{Spec: loaded.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: loaded.Namespace, Labels: loaded.Labels, Annotations: loaded.Annotations, OwnerReferences: loaded.OwnerReferences,
	}}
	next.Spec.NodeName = ""
	// Spark's executors belong to the driver of the day.
	for i, owner := range next.OwnerReferences {
		if driver := current[next.Namespace+"/"+owner.Name]; owner.Kind == "Pod" && driver != nil {
			next.OwnerReferences[i].Name, next.OwnerReferences[i].UID = driver.Name, driver.UID
		}
	}
	return next
}

// restarts returns how many of the first pods were stopped, and how many pods in all.
func (w *steadyWork) restarts() (moved, evictions int32) { return w.moved.Load(), w.evictions.Load() }

func (w *steadyWork) allRunning() bool {
	return lo.CountBy(must(w.pods.List(labels.Everything())), func(pod *corev1.Pod) bool { return isWork(pod) && isReady(*pod) }) >= w.wanted
}
