package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// The waves and the fit check have to agree that Karpenter reads the EBS driver's label as the zone.
func TestTheEBSZoneLabelPlansLikeTheZoneLabel(t *testing.T) {
	const ebsZone = "topology.ebs.csi.aws.com/zone"
	for _, key := range []string{corev1.LabelTopologyZone, ebsZone} {
		c := smallCluster()
		for _, node := range c.Kubernetes.Nodes {
			node.Labels[ebsZone] = node.Labels[corev1.LabelTopologyZone]
		}
		c.AddDeployment(app{Name: "zonal", Replicas: 2, NodeSelector: map[string]string{key: "us-east-1a"}})
		c.AddDaemonSet(app{Name: "agent", NodeSelector: map[string]string{key: "us-east-1a"}})
		p := planOf(t, c, "")
		expect(t, "blockers with "+key, blockersOf(p), nil)
		expect(t, "the move with "+key, workloadNamed(t, p, "zonal").Move, workload.Shift)
		expect(t, "the DaemonSet's restarts with "+key, workloadNamed(t, p, "agent").RestartsIn, []string{"coexist", "finalize"})
	}
}
