package step

import (
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

func TestWhichNodesStayForKarpenter(t *testing.T) {
	// A node's name is its zone, then its traits.
	node := func(name string, _ int) *corev1.Node {
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: name[:1]}}}
		n.Spec.Unschedulable = strings.Contains(name, "cordoned")
		if strings.Contains(name, "home") {
			n.Annotations = map[string]string{cluster.HomeMark: "true"}
		}
		if !strings.Contains(name, "booting") {
			n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}
		return n
	}
	for name, c := range map[string]struct{ nodes, home []string }{
		"two zones":                       {[]string{"a1", "a2", "b"}, []string{"a1", "b"}},
		"those chosen before":             {[]string{"a", "b-home", "c-home"}, []string{"b-home", "c-home"}},
		"never one that is being drained": {[]string{"a-home", "b-cordoned"}, []string{"a-home"}},
		"the replacement of a dead one":   {[]string{"a-home", "b-cordoned", "c-booting"}, []string{"a-home", "c-booting"}},
	} {
		nodes := lo.Map(c.nodes, node)
		leaving, home := splitHome(cluster.NewView(&snapshot.Kubernetes{Nodes: nodes}), plan.Group{Role: plan.Home, Floor: 2}, nodes)
		if got := lo.Map(home, func(n *corev1.Node, _ int) string { return n.Name }); !slices.Equal(got, c.home) || len(leaving)+len(home) != len(nodes) {
			t.Errorf("%s: %v stay and %d leave, want %v to stay", name, got, len(leaving), c.home)
		}
	}
}
