package nodegroup_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

func TestTransientTaints(t *testing.T) {
	for key, want := range map[string]bool{
		corev1.TaintNodeUnschedulable:                    true,
		"node.cloudprovider.kubernetes.io/uninitialized": true,
		"DeletionCandidateOfClusterAutoscaler":           true,
		"eks.amazonaws.com/nodegroup":                    true,
		"karpenter.sh/disrupted":                         true,
		nodegroup.StandbyTaintKey:                        true,
		"karpenter.sh/controller":                        false,
		"eks.amazonaws.com/compute-type":                 false,
		"CriticalAddonsOnly":                             false,
	} {
		if got := nodegroup.IsTransientTaint(corev1.Taint{Key: key}); got != want {
			t.Errorf("%s: got %t, want %t", key, got, want)
		}
	}
}
