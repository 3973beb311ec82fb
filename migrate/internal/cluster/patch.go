package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/tools/cache"

	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Object is a typed API object.
type Object interface {
	metav1.Object
	runtime.Object
}

type client[T Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

// ChangeNode patches a node. A node that is gone needs no change.
func (c *Cluster) ChangeNode(ctx context.Context, name string, change func(*corev1.Node)) error {
	if err := Gone(patch(ctx, c, c.Kube.CoreV1().Nodes(), c.watches.nodes, name, false, change)); err != nil {
		return fmt.Errorf("changing node %s: %w", name, err)
	}
	return nil
}

// ChangeWorkload patches a controller, and leaves us out of its field managers. One that is gone needs no change.
func (c *Cluster) ChangeWorkload(ctx context.Context, ref workload.Ref, change func(Object)) error {
	var before []metav1.ManagedFieldsEntry
	err := c.changeWorkload(ctx, ref, false, func(object Object) {
		// A write that is tried again may have been made, and have taken their fields already.
		before = append(before, object.GetManagedFields()...)
		change(object)
	})
	if err != nil || len(before) == 0 {
		return err
	}
	// This takes a request of its own, since the API server adds us to any write that changes a field.
	return c.changeWorkload(ctx, ref, false, func(object Object) { handBack(object, before) })
}

// TryWorkload asks the API server whether it would accept the change, and stores nothing.
func (c *Cluster) TryWorkload(ctx context.Context, ref workload.Ref, change func(Object)) error {
	return c.changeWorkload(ctx, ref, true, change)
}

func (c *Cluster) changeWorkload(ctx context.Context, ref workload.Ref, dryRun bool, change func(Object)) error {
	apps := c.Kube.AppsV1()
	var err error
	switch ref.Kind {
	case workload.Deployment:
		err = patch(ctx, c, apps.Deployments(ref.Namespace), c.watches.deployments, ref.Name, dryRun, func(o *appsv1.Deployment) { change(o) })
	case workload.StatefulSet:
		err = patch(ctx, c, apps.StatefulSets(ref.Namespace), c.watches.statefulSets, ref.Name, dryRun, func(o *appsv1.StatefulSet) { change(o) })
	case workload.DaemonSet:
		err = patch(ctx, c, apps.DaemonSets(ref.Namespace), c.watches.daemonSets, ref.Name, dryRun, func(o *appsv1.DaemonSet) { change(o) })
	case workload.ReplicaSet:
		err = patch(ctx, c, apps.ReplicaSets(ref.Namespace), c.watches.replicaSets, ref.Name, dryRun, func(o *appsv1.ReplicaSet) { change(o) })
	case workload.CronJob:
		err = patch(ctx, c, c.Kube.BatchV1().CronJobs(ref.Namespace), c.watches.cronJobs, ref.Name, dryRun, func(o *batchv1.CronJob) { change(o) })
	default:
		err = fmt.Errorf("a %s has no template that can be changed", ref.Kind)
	}
	if Gone(err) != nil {
		return fmt.Errorf("changing %s: %w", ref, err)
	}
	return nil
}

// patch sends only what change alters, so fields newer than our API types
// survive, and only if nobody has written since it read.
func patch[T Object](ctx context.Context, c *Cluster, api client[T], watch cache.SharedIndexInformer, name string, dryRun bool, change func(T)) error {
	options := metav1.PatchOptions{FieldManager: plan.ManagedBy}
	send := c.Write
	if dryRun {
		options.DryRun, send = []string{metav1.DryRunAll}, Retry
	}
	return send(ctx, func(ctx context.Context) error {
		before, err := api.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		after := Copy(before)
		change(after)
		if !equality.Semantic.DeepEqual(before, after) {
			before.SetResourceVersion("")
			text, err := PatchBetween(before, after)
			if err != nil {
				return err
			}
			if after, err = api.Patch(ctx, name, types.StrategicMergePatchType, text, options); err != nil {
				return err
			}
		}
		if !dryRun {
			c.written = append(c.written, write{watch.GetStore(), cache.MetaObjectToName(after).String(), after.GetResourceVersion()})
		}
		return nil
	})
}

// PatchBetween returns the strategic merge patch that turns before into after.
func PatchBetween(before, after Object) ([]byte, error) {
	from, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(from, to, before)
}

// Copy returns a deep copy.
func Copy[T Object](object T) T {
	copied, _ := object.DeepCopyObject().(T)
	return copied
}
