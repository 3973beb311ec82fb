package workload_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func TestPoolAdmits(t *testing.T) {
	const ebsZone = "topology.ebs.csi.aws.com/zone"
	pool := &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "general"}}
	pool.Spec.Template.Labels = map[string]string{"team": "shop"}
	pool.Spec.Template.Spec.NodeClassRef = &karpv1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
		{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{"a", "b"}},
	}
	selecting := func(key, value string) corev1.PodSpec {
		return corev1.PodSpec{NodeSelector: map[string]string{key: value}}
	}
	term := func(key string, operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
	}
	anyOf := func(terms ...corev1.NodeSelectorTerm) corev1.PodSpec {
		return corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
		}}}
	}
	for name, test := range map[string]struct {
		spec corev1.PodSpec
		want bool
	}{
		"no rules":                     {corev1.PodSpec{}, true},
		"the EBS label of its zone":    {selecting(ebsZone, "a"), true},
		"the EBS label of another":     {selecting(ebsZone, "c"), false},
		"the EBS label ruling out all": {anyOf(term(ebsZone, corev1.NodeSelectorOpNotIn, "a", "b")), false},
		"a deprecated label":           {selecting(corev1.LabelFailureDomainBetaZone, "b"), true},
		"a well-known label left open": {selecting(corev1.LabelArchStable, "arm64"), true},
		"a label that it lacks":        {selecting("rack", "7"), false},
		"its name":                     {selecting(karpv1.NodePoolLabelKey, "general"), true},
		"another pool's name":          {selecting(karpv1.NodePoolLabelKey, "other"), false},
		"no pool":                      {anyOf(term(karpv1.NodePoolLabelKey, corev1.NodeSelectorOpDoesNotExist)), false},
		"its class":                    {selecting("karpenter.k8s.aws/ec2nodeclass", "default"), true},
		"an initialized node":          {selecting(karpv1.NodeInitializedLabelKey, "true"), true},
		"only the second term":         {anyOf(term("team", corev1.NodeSelectorOpIn, "data"), term("team", corev1.NodeSelectorOpIn, "shop")), true},
		"a comparison with no bound":   {anyOf(term("team", corev1.NodeSelectorOpGt)), false},
		"a node's name": {anyOf(corev1.NodeSelectorTerm{
			MatchFields: term(metav1.ObjectNameField, corev1.NodeSelectorOpIn, "old").MatchExpressions,
		}), false},
	} {
		if got := workload.PoolAdmits(pool, &test.spec); got != test.want {
			t.Errorf("a pod that asks for %s: got %t, want %t", name, got, test.want)
		}
	}

	pool.Spec.Template.Spec.Taints = []corev1.Taint{workload.MigrationTaint()}
	template := &corev1.PodTemplateSpec{}
	refused := !workload.PoolAdmits(pool, &template.Spec)
	if workload.Tolerate.Apply(template); !refused || !workload.PoolAdmits(pool, &template.Spec) {
		t.Error("a tainted pool should admit a pod only once it tolerates the taint")
	}
}
