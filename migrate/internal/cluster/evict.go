package cluster

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// ErrNotNow is an eviction that was refused for the moment, or whose fate is not known.
var ErrNotNow = errors.New("the eviction was not accepted")

// Evict asks the Eviction API to remove the pod, and never one that has since taken its name.
// It asks once: a later try has to look at the workload's health again first.
func (c *Cluster) Evict(ctx context.Context, pod *corev1.Pod) error {
	var answer error
	err := c.Write(ctx, func(ctx context.Context) error {
		answer = c.Kube.PolicyV1().Evictions(pod.Namespace).Evict(ctx, &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
		})
		if mayPass(answer) || apierrors.IsNotFound(answer) {
			return nil
		}
		return answer
	})
	switch {
	case err != nil:
		return fmt.Errorf("evicting pod %s: %w", PodName(pod), err)
	case Gone(answer) != nil:
		return fmt.Errorf("%w: %w", ErrNotNow, answer)
	}
	return nil
}

// PDBsOf returns those of the workload's PDBs that select the pod.
func PDBsOf(w *workload.Workload, pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	var pdbs []*policyv1.PodDisruptionBudget
	for _, pdb := range w.PDBs {
		if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			pdbs = append(pdbs, pdb)
		}
	}
	return pdbs
}
