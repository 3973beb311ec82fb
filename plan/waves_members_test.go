package plan_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func TestOnlyASpreadThatWouldCountTaintedNodesAloneGoesFirst(t *testing.T) {
	// With two nodes, the pool has a zone that the group has no node in.
	for nodes, want := range map[int32][]string{3: {"small", "ingress"}, 2: {"ingress small"}} {
		c, team := fixtures.NewCluster("test"), map[string]string{"team": "web"}
		c.AddSystemGroup()
		c.AddGroup(fixtures.Group{Name: "web", Nodes: nodes, Labels: team})
		c.AddDeployment(app{Name: "small", Replicas: 2})
		c.AddDeployment(app{Name: "ingress", Replicas: 4, NodeSelector: team, ZoneSpread: corev1.DoNotSchedule})
		expect(t, "waves", stepTargets(planOf(t, c, ""), plan.ShiftWorkloads), want)
	}
}

func TestAnUnwellWorkloadIsNamedAndIsNoCanary(t *testing.T) {
	c := smallCluster()
	c.AddDeployment(app{Name: "ailing", Replicas: 2})
	c.AddDeployment(app{Name: "well", Replicas: 3})
	s := must(c.Snapshot())(t)
	for _, pod := range s.Kubernetes.Pods {
		if strings.HasPrefix(pod.Name, "ailing") {
			pod.Status.Conditions = nil
			break
		}
	}
	p := build(t, s, "")
	expect(t, "waves", stepTargets(p, plan.ShiftWorkloads), []string{"well"})
	if found := findingsOf(p, "unwell-not-shifted"); len(found) != 1 || !strings.Contains(found[0].Message, "1 pod not ready") {
		t.Errorf("the findings are %v", found)
	}
}

func TestDefaultWavesLeaveOutWhatAnOwnerWouldRevert(t *testing.T) {
	for name, test := range map[string]struct {
		owned           []string
		config          string
		waves           []string
		leftOut, cordon int
	}{
		"nothing is owned":  {waves: []string{"a", "b c"}},
		"one is":            {owned: []string{"a"}, waves: []string{"b", "c"}, leftOut: 1},
		"most are":          {owned: []string{"a", "b"}, waves: []string{"c"}, leftOut: 1, cordon: 1},
		"a DaemonSet is":    {owned: []string{"logs"}, waves: []string{"a", "b c"}, cordon: 1},
		"a wave names them": {owned: []string{"a", "b"}, config: "waves: [{namespaces: [default]}]", waves: []string{"a b c"}},
	} {
		c := smallCluster()
		objects := map[string]*metav1.ObjectMeta{"logs": &c.AddDaemonSet(app{Name: "logs"}).ObjectMeta}
		for _, name := range []string{"a", "b", "c"} {
			objects[name] = &c.AddDeployment(app{Name: name, Replicas: 2}).ObjectMeta
		}
		for _, name := range test.owned {
			metav1.SetMetaDataAnnotation(objects[name], "argocd.argoproj.io/tracking-id", "platform:"+name)
		}
		p := planOf(t, c, test.config)
		expect(t, name, stepTargets(p, plan.ShiftWorkloads), test.waves)
		expect(t, name+": findings", []int{len(findingsOf(p, "owned-not-shifted")), len(findingsOf(p, "cordon-suits-better"))}, []int{test.leftOut, test.cordon})
	}
}
