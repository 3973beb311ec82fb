package capacity

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// create gives the pod its PriorityClass, and sends it.
func (c *Reserver) create(ctx context.Context, view *cluster.View, pod *corev1.Pod) (err error) {
	if c.class == nil {
		if c.class, err = ensureClass(ctx, c.run); err != nil {
			return err
		}
	}
	pod.Spec.PriorityClassName = c.class.Name
	c.spareLowerPods(view, pod)
	began := time.Now()
	err = c.run.Cluster.Write(ctx, func(ctx context.Context) error {
		_, err := c.run.Cluster.Kube.CoreV1().Pods(plan.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		if isRefusal(err) && strings.Contains(err.Error(), "no PriorityClass with name") && time.Since(began) < showsWithin {
			// Admission reads classes from a cache, which may not have a new one yet.
			return apierrors.NewServiceUnavailable(err.Error())
		}
		return cluster.Made(err)
	})
	if isRefusal(err) {
		return &run.Blocked{Summary: "no room can be reserved", Obstacles: []run.Obstacle{refused("a placeholder", err)}}
	} else if err != nil {
		return fmt.Errorf("creating a placeholder pod in the namespace %s: %w", plan.Namespace, err)
	}
	return nil
}

// isRefusal reports whether authorization or admission turned the request down. Webhooks and policies choose among these codes.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// refused is the obstacle of a pod that the API server has turned down.
func refused(what string, err error) run.Obstacle {
	obstacle := run.Obstacle{What: "the API server refuses " + what + ": " + err.Error()}
	switch quota, byQuota := run.RefusingQuota(plan.Namespace, err.Error()); {
	case cluster.DeniedByRBAC(err):
		obstacle.Fix = allowIt
	case byQuota:
		obstacle.Fix = "raise that ResourceQuota, or delete it with " + run.Kubectl(quota, "delete")
	default:
		obstacle.Fix = "set placeholderLabels or pace.placeholderImage in the config and plan again, or exempt the namespace " + plan.Namespace + " from that policy"
	}
	return obstacle
}

// Try asks the API server, in a dry run, whether it would take a placeholder and its class or, given a node, a fence there.
// It returns a refusal by admission. A missing namespace, or a lack of permission, is an error.
func Try(ctx context.Context, r *run.Run, classes Classes, fencedNode string) (*run.Obstacle, error) {
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	what, pod := "placeholders", NewReserver(r).idlePod("trial")
	if fencedNode != "" {
		what, pod = "the pods that keep a workload which tolerates cordons off cordoned nodes", NewReserver(r).fenceOn(fencedNode)
	}
	pod.Name = "placeholder-trial"
	tryClass := func(ctx context.Context) (*schedulingv1.PriorityClass, error) {
		return r.Cluster.Kube.SchedulingV1().PriorityClasses().Create(ctx, ownClass(r.Plan), dryRun)
	}
	if classes.Own() != nil {
		pod.Spec.PriorityClassName = ClassName
	} else if _, err := cluster.Once(ctx, tryClass); isRefusal(err) && !cluster.DeniedByRBAC(err) {
		return &run.Obstacle{
			What: "the API server refuses " + classSubject + ": " + err.Error(),
			Fix:  "set placeholderLabels in the config and plan again, or create the class yourself as docs/placeholders.md shows",
		}, nil
	}
	err := cluster.Retry(ctx, func(ctx context.Context) error {
		_, err := r.Cluster.Kube.CoreV1().Pods(plan.Namespace).Create(ctx, pod, dryRun)
		return err
	})
	if isRefusal(err) && !cluster.DeniedByRBAC(err) {
		return new(refused(what, err)), nil
	}
	return nil, err
}
