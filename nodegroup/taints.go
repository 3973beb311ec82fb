package nodegroup

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	autoscalerTaints = []string{"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"}
	// EKS sets the first during an update. Neither its domain nor Karpenter's is
	// listed whole: people give groups lasting taints such as karpenter.sh/controller.
	transientTaints   = []string{nodegroupLabel, "karpenter.sh/disrupted", "karpenter.sh/unregistered"}
	transientPrefixes = []string{"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter-migrate/"}
)

// IsAutoscalerTaint reports whether Cluster Autoscaler put the taint on a node
// that it means to remove. It takes such a taint off only while it runs.
func IsAutoscalerTaint(taint corev1.Taint) bool { return slices.Contains(autoscalerTaints, taint.Key) }

// IsTransientTaint reports whether the taint comes and goes with a node's state, and so says nothing of its group.
func IsTransientTaint(taint corev1.Taint) bool {
	return IsAutoscalerTaint(taint) || slices.Contains(transientTaints, taint.Key) ||
		slices.ContainsFunc(transientPrefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}
