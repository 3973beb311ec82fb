package cluster

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// NeedsKarpenter reports whether the pod insists on a label that only Karpenter's nodes have.
func (v *View) NeedsKarpenter(spec *corev1.PodSpec) bool {
	required := lo.FromPtr(lo.FromPtr(spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution
	inEveryTerm := required != nil && lo.EveryBy(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return isKarpenterLabel(r.Key) && r.Operator != corev1.NodeSelectorOpNotIn && r.Operator != corev1.NodeSelectorOpDoesNotExist
		})
	})
	// A group may have been given such a label by hand.
	return (inEveryTerm || slices.ContainsFunc(lo.Keys(spec.NodeSelector), isKarpenterLabel)) &&
		!slices.ContainsFunc(v.Nodes, func(node *corev1.Node) bool { return PoolOf(node) == "" && Selects(spec, node) })
}

func isKarpenterLabel(key string) bool {
	return key == karpv1.NodePoolLabelKey || key == karpv1.CapacityTypeLabelKey || strings.HasPrefix(key, "karpenter.k8s.aws/")
}
