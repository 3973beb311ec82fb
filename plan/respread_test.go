package plan_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

func TestOnlyASpreadThatCountsOldPodsMayNeedEvictions(t *testing.T) {
	c := fixtures.NewCluster("spreads")
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: "web", Nodes: 3})
	c.AddDeployment(fixtures.Workload{Name: "hard", Replicas: 3, ZoneSpread: corev1.DoNotSchedule})
	c.AddDeployment(fixtures.Workload{Name: "soft", Replicas: 3, ZoneSpread: corev1.ScheduleAnyway})
	c.AddDeployment(fixtures.Workload{Name: "by-revision", Replicas: 3, ZoneSpread: corev1.DoNotSchedule}).
		Spec.Template.Spec.TopologySpreadConstraints[0].MatchLabelKeys = []string{"pod-template-hash"}
	p := planOf(t, c, "")
	for _, w := range p.Workloads {
		raised := slices.ContainsFunc(p.Findings, func(f finding.Finding) bool {
			return f.Code == "spread-may-need-evictions" && f.Subject == w.Ref.String()
		})
		if want := w.Ref.Name == "hard"; w.MayRespread != want || raised != want {
			t.Errorf("%s: mayRespread is %t and the finding %t, want %t", w.Ref, w.MayRespread, raised, want)
		}
	}
}
