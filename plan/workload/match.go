package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
)

// ebsZoneLabel is put on nodes by the EBS CSI driver. Karpenter's AWS operator adds it to
// karpv1.NormalizedLabels as it starts, so the library that we import does not know it.
const ebsZoneLabel = "topology.ebs.csi.aws.com/zone"

// PoolAdmits reports whether the pool's labels and taints let it launch a node for the pod. It does not weigh resources.
func PoolAdmits(pool *karpv1.NodePool, spec *corev1.PodSpec) bool {
	labels := PoolLabels(pool)
	return Tolerates(spec, pool.Spec.Template.Spec.Taints...) &&
		slices.ContainsFunc(NodeRequirements(spec), func(wanted scheduling.Requirements) bool { return Satisfies(labels, wanted) })
}

// PoolIsClosed reports whether the pool's limit lets it launch nothing.
func PoolIsClosed(pool *karpv1.NodePool) bool {
	cpus, limited := pool.Spec.Limits[corev1.ResourceCPU]
	return limited && cpus.IsZero()
}

// PoolLabels returns the values that each label may have on the pool's nodes, as far as the pool says.
func PoolLabels(pool *karpv1.NodePool) scheduling.Requirements {
	template := &pool.Spec.Template
	expressions := slices.Concat(equalTo(template.Labels), equalTo(map[string]string{
		karpv1.NodePoolLabelKey: pool.Name, karpv1.NodeRegisteredLabelKey: "true", karpv1.NodeInitializedLabelKey: "true",
	}))
	if class := template.Spec.NodeClassRef; class != nil {
		expressions = append(expressions, equalTo(map[string]string{karpv1.NodeClassLabelKey(class.GroupKind()): class.Name})...)
	}
	for _, r := range template.Spec.Requirements {
		expressions = append(expressions, corev1.NodeSelectorRequirement{Key: r.Key, Operator: r.Operator, Values: r.Values})
	}
	return Requirements(expressions...)
}

// NodeRequirements returns the pod's node selector joined with each term of its required node affinity. A node has to
// satisfy one of them. Terms that name a node are left out, since no node that is yet to be launched has that name.
func NodeRequirements(spec *corev1.PodSpec) []scheduling.Requirements {
	selector, terms := equalTo(spec.NodeSelector), podspec.NodeTerms(spec)
	if len(terms) == 0 {
		return []scheduling.Requirements{Requirements(selector...)}
	}
	var alternatives []scheduling.Requirements
	for _, term := range terms {
		if len(term.MatchFields) == 0 {
			alternatives = append(alternatives, Requirements(slices.Concat(selector, term.MatchExpressions)...))
		}
	}
	return alternatives
}

// Satisfies reports whether some node with such labels meets the requirements.
// A well-known label that is not mentioned may have any value; any other is absent.
func Satisfies(labels, wanted scheduling.Requirements) bool {
	return labels.IsCompatible(wanted, scheduling.AllowUndefinedWellKnownLabels)
}

// Requirements reads the expressions as Karpenter on AWS does.
func Requirements(expressions ...corev1.NodeSelectorRequirement) scheduling.Requirements {
	requirements := scheduling.NewRequirements()
	for _, e := range expressions {
		// Karpenter reads the bound of a comparison without looking whether there is one.
		if len(e.Values) == 0 && e.Operator != corev1.NodeSelectorOpExists && e.Operator != corev1.NodeSelectorOpDoesNotExist {
			e.Operator = corev1.NodeSelectorOpIn
		}
		requirements.Add(scheduling.NewRequirement(NormalizedLabel(e.Key), e.Operator, slices.Clone(e.Values)...))
	}
	return requirements
}

// NormalizedLabel returns the well-known label that Karpenter takes the key for, or else the key.
func NormalizedLabel(key string) string {
	if key == ebsZoneLabel {
		return corev1.LabelTopologyZone
	}
	return cmp.Or(karpv1.NormalizedLabels[key], key)
}

func equalTo(labels map[string]string) []corev1.NodeSelectorRequirement {
	expressions := make([]corev1.NodeSelectorRequirement, 0, len(labels))
	for key, value := range labels {
		expressions = append(expressions, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	}
	return expressions
}
