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
	if err != nil {
		return fmt.Errorf("creating a placeholder pod in the namespace %s: %w", plan.Namespace, err)
	}
	return nil
}

// isRefusal reports whether authorization or admission turned the request down. Webhooks and policies choose among these codes.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
