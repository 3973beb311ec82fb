package capacity

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// create gives the pod its PriorityClass, and sends it.
func (c *Reserver) create(ctx context.Context, pod *corev1.Pod) error {
	if c.class == nil {
		name, err := ensureClass(ctx, c.run)
		if err != nil {
			return err
		}
		c.class = &name
	}
	pod.Spec.PriorityClassName = *c.class
	began := time.Now()
	err := c.run.Cluster.Write(ctx, func(ctx context.Context) error {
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
	switch text := err.Error(); {
	case cluster.DeniedByRBAC(err):
		obstacle.Fix = allowIt
	case strings.Contains(text, "exceeded quota"):
		obstacle.Fix = "raise that ResourceQuota in the namespace " + plan.Namespace + ", or delete it"
	case strings.Contains(text, "violates PodSecurity") && strings.Contains(text, "hostPort"):
		obstacle.Fix = "only a pod with the same host port can reserve it, so allow that: " +
			"`kubectl label --overwrite namespace " + plan.Namespace + " pod-security.kubernetes.io/enforce=privileged`"
	default:
		obstacle.Fix = "set placeholderLabels or pace.placeholderImage in the config and plan again, or exempt the namespace " + plan.Namespace + " from that policy"
	}
	return obstacle
}

// Traits are what a policy may object to in some placeholders and not in others.
type Traits struct{ hostPorts, fence bool }

// TraitsOf returns those of the placeholders that the pod's move needs.
func TraitsOf(pod *corev1.Pod) Traits {
	return Traits{hostPorts: len(hostPortsOf(pod)) > 0, fence: IgnoresCordons(&pod.Spec)}
}

// Try asks the API server, in a dry run, whether it would take the pods that the move of this one needs; with nil, a probe.
// It returns the first refusal by admission. A missing namespace, or a lack of permission, is an error.
func Try(ctx context.Context, r *run.Run, classes Classes, moving *corev1.Pod) (*run.Obstacle, error) {
	c := NewReserver(r)
	what, pods := "placeholders", []*corev1.Pod{c.idlePod("trial")}
	if moving != nil {
		what = "the placeholders for pod " + cluster.PodName(moving)
		pods[0].Spec.Containers[0].Ports = hostPortsOf(moving)
		if TraitsOf(moving).fence {
			pods = append(pods, c.fenceOn(moving.Spec.NodeName))
		}
	}
	for _, pod := range pods {
		pod.Name = "placeholder-trial"
		if classes.Own() != nil {
			pod.Spec.PriorityClassName = ClassName
		}
		err := cluster.Retry(ctx, func(ctx context.Context) error {
			_, err := r.Cluster.Kube.CoreV1().Pods(plan.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		})
		if isRefusal(err) && !cluster.DeniedByRBAC(err) {
			return new(refused(what, err)), nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, nil
}
