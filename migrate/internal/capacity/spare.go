package capacity

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// A rollback may have only a class that preempts, and admission lets no pod choose a policy of its own.
// The scheduler preempts only on nodes that the pod selects, so such a placeholder does not select those where it would.

// spareLowerPods keeps the placeholder off the nodes where it could preempt.
func (c *Reserver) spareLowerPods(view *cluster.View, placeholder *corev1.Pod) {
	if nodes := c.threatened(view, placeholder); len(nodes) > 0 {
		workload.RequireNode(&placeholder.Spec, corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn, Values: nodes})
	}
}

// threatened returns the hostnames of the nodes on which the placeholder could preempt.
func (c *Reserver) threatened(view *cluster.View, placeholder *corev1.Pod) (hostnames []string) {
	// Karpenter launches nothing for a pod that selects by hostname.
	if !preempts(c.class) || placeholder.Spec.NodeName != "" || !workload.AvoidsKarpenter(&placeholder.Spec) {
		return nil
	}
	for _, node := range view.Nodes {
		pods := lo.Reject(view.PodsOn(node.Name), func(pod *corev1.Pod, _ int) bool { return workload.IsFinished(pod) })
		lower := lo.Filter(pods, func(pod *corev1.Pod, _ int) bool { return lo.FromPtr(pod.Spec.Priority) < c.class.Value })
		if len(lower) == 0 || !cluster.Selects(&placeholder.Spec, node) {
			continue
		}
		pods = append(append(pods, placeholder), c.mayTake(view, node, placeholder)...)
		full := shareOf(node, pods...) > 1 || int64(len(pods)) > node.Status.Allocatable.Pods().Value()
		if full || slices.ContainsFunc(lower, func(pod *corev1.Pod) bool { return avoids(placeholder, pod) }) {
			hostnames = append(hostnames, node.Labels[corev1.LabelHostname])
		}
	}
	return hostnames
}

// mayTake returns the other placeholders that are on the node, or may get there first.
func (c *Reserver) mayTake(view *cluster.View, node *corev1.Node, placeholder *corev1.Pod) (others []*corev1.Pod) {
	for _, held := range c.held {
		pod, _ := held.look(view)
		if pod != nil && pod.Name != placeholder.Name && (pod.Spec.NodeName == node.Name || pod.Spec.NodeName == "" && cluster.Selects(&pod.Spec, node)) {
			others = append(others, pod)
		}
	}
	return others
}

func avoids(placeholder, pod *corev1.Pod) bool {
	terms := lo.FromPtr(placeholder.Spec.Affinity.PodAntiAffinity).RequiredDuringSchedulingIgnoredDuringExecution
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool { return selectsItself(term.LabelSelector, pod) })
}
