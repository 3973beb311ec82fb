package step

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// autoscalerRecord says that Cluster Autoscaler has been stopped or narrowed.
const autoscalerRecord = "autoscaler"

// autoscalerSettings is what cutover changes in Cluster Autoscaler's Deployment.
type autoscalerSettings struct {
	Replicas  int32    `json:"replicas"`
	Container string   `json:"container"`
	Command   []string `json:"command,omitempty"`
	Args      []string `json:"args,omitempty"`
}

var stopAutoscaler = Kind{
	Diff: func(ctx context.Context, w *World, _ plan.Step) ([]plan.Change, error) {
		ca := w.plan.Autoscaler
		if ca == nil {
			return nil, nil
		}
		before, after, err := w.changeWorkload(ctx, ca.Deployment, standDown(ca))
		if err != nil || before == nil || equality.Semantic.DeepEqual(before, after) {
			return nil, err
		}
		change, err := update(ca.Deployment.String(), settingsOf(before, ca.Container), settingsOf(after, ca.Container))
		return []plan.Change{change}, err
	},
	Do: doStopAutoscaler,
	Guard: func(r *run.Run, view *cluster.View, _ plan.Step) error {
		if ca := r.Plan.Autoscaler; ca != nil {
			if w := view.Workloads.Get(ca.Deployment); !inEffect(w, standDown(ca)) {
				return run.Reverted(w, "is running as it did before cutover, and would grow the groups that are being emptied")
			}
		}
		return nil
	},
	Undo: undoStopAutoscaler,
}

func containerOf(object cluster.Object, name string) *corev1.Container {
	containers := workload.TemplateOf(object).Spec.Containers
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i]
	}
	return &corev1.Container{}
}

func settingsOf(object cluster.Object, container string) autoscalerSettings {
	found := containerOf(object, container)
	settings := autoscalerSettings{Container: container, Command: found.Command, Args: found.Args}
	if deployment, ok := object.(*appsv1.Deployment); ok {
		settings.Replicas = ptr.Deref(deployment.Spec.Replicas, 1)
	}
	return settings
}

// standDown returns the change that stops the autoscaler, or narrows it to the groups that it keeps.
func standDown(ca *plan.Autoscaler) func(cluster.Object) {
	return func(object cluster.Object) {
		if deployment, ok := object.(*appsv1.Deployment); ok && len(ca.NarrowTo) == 0 {
			deployment.Spec.Replicas = ptr.To[int32](0)
		} else {
			autoscaler.Narrow(containerOf(object, ca.Container), ca.NarrowTo)
		}
	}
}

// inEffect reports whether the change would leave the workload as it is. That holds for one that is gone.
func inEffect(w *workload.Workload, change func(cluster.Object)) bool {
	if w == nil || w.Object == nil {
		return true
	}
	object, _ := w.Object.(cluster.Object)
	changed := cluster.Copy(object)
	change(changed)
	return equality.Semantic.DeepEqual(object, changed)
}

// changeAutoscaler makes the change once, and waits until the pods are as it says.
func changeAutoscaler(ctx context.Context, r *run.Run, ref workload.Ref, change func(cluster.Object), before func(cluster.Object) error) error {
	made := false
	return r.Await(ctx, "Cluster Autoscaler", func(view *cluster.View) ([]run.Obstacle, error) {
		w := view.Workloads.Get(ref)
		if w == nil || w.Object == nil {
			r.Warn("%s no longer exists", ref)
			return nil, nil
		}
		if inEffect(w, change) {
			made = true
			if !rollout.Rolling(w) && len(w.Pods) == int(w.Replicas) && w.Ready() == w.Replicas {
				return nil, nil
			}
			obstacle := run.Obstacle{
				What: fmt.Sprintf("%s has %d pods, %d of them ready, and should have %d", ref, len(w.Pods), w.Ready(), w.Replicas),
				Fix:  "look at its pods",
			}
			run.Blame(&obstacle, w)
			return []run.Obstacle{obstacle}, nil
		}
		if made {
			return nil, run.Reverted(w, "has been changed back")
		}
		object, _ := w.Object.(cluster.Object)
		if err := before(object); err != nil {
			return nil, err
		}
		made = !r.LeavesToOwner(w)
		obstacles, err := r.Change(ctx, w, change)
		return append(obstacles, run.Obstacle{What: ref.String() + " is being changed"}), err
	})
}

func doStopAutoscaler(ctx context.Context, r *run.Run, _ plan.Step) error {
	ca := r.Plan.Autoscaler
	if ca == nil {
		return errors.New("the plan has a step for Cluster Autoscaler, but none is named")
	}
	err := changeAutoscaler(ctx, r, ca.Deployment, standDown(ca), func(object cluster.Object) error {
		return r.Journal.Note(ctx, r.Journal.PerRound(autoscalerRecord), ca.Deployment.String(), plan.Cutover, settingsOf(object, ca.Container))
	})
	if err != nil {
		return err
	}
	return cancelScaleDowns(ctx, r)
}

func undoStopAutoscaler(r *run.Run, to Target) ([]Action, error) {
	var actions []Action
	for _, record := range to.Records(r.Journal, r.Journal.PerRound(autoscalerRecord)) {
		var ref workload.Ref
		var was autoscalerSettings
		if err := errors.Join(ref.UnmarshalText([]byte(record.Subject)), record.Decode(&was)); err != nil {
			return nil, err
		}
		actions = append(actions, Action{
			stage: presizeGroups, Do: func(ctx context.Context) error { return presize(ctx, r, to) },
		}, Action{
			stage: restoreAutoscaler, Summary: "Restore Cluster Autoscaler",
			Changes: noted("update", "back to "+wording.Count(was.Replicas, "replica")+" and its own groups", record.Subject),
			Do: func(ctx context.Context) error {
				if err := changeAutoscaler(ctx, r, ref, was.restore, func(cluster.Object) error { return nil }); err != nil {
					return err
				}
				return r.Journal.Remove(ctx, record)
			},
		})
	}
	return actions, nil
}

// restore brings back the replicas and the groups. Flags that others have changed meanwhile stay.
func (was autoscalerSettings) restore(object cluster.Object) {
	if deployment, ok := object.(*appsv1.Deployment); ok && ptr.Deref(deployment.Spec.Replicas, 1) == 0 {
		deployment.Spec.Replicas = &was.Replicas
	}
	autoscaler.Widen(containerOf(object, was.Container), &corev1.Container{Command: was.Command, Args: was.Args})
}
