package workload_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func TestThePreferenceComesOutAndLeavesTheUsersOwn(t *testing.T) {
	onKarpenter := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: karpv1.NodePoolLabelKey, Operator: corev1.NodeSelectorOpExists}}}
	for name, affinity := range map[string]*corev1.Affinity{
		"none":          nil,
		"of pods":       {PodAntiAffinity: &corev1.PodAntiAffinity{}},
		"a requirement": {NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{onKarpenter}}}},
		"the same wish": {NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: onKarpenter}}}},
	} {
		original := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Affinity: affinity}}
		template := original.DeepCopy()
		workload.Prefer.Apply(template)
		if workload.Prefer.In(original) || !workload.Prefer.In(template) {
			t.Errorf("%s: only the edited template should have the preference", name)
		}
		workload.Prefer.Revert(template)
		if diff := cmp.Diff(original, template); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
