package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

func TestUserDataFindingQuotesTheLineAndNamesTheKey(t *testing.T) {
	cluster := fixtures.NewCluster("prod")
	cluster.AddGroup(fixtures.Group{
		Name: "web", CustomAMI: "golden", UserData: "#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args --node-labels=rack=$(rack)\n",
	})
	s, err := cluster.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	p, err := plan.Build(s, config.Config{})
	if err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(p.Findings, func(f finding.Finding) bool {
		return f.Code == "user-data-computed-at-boot" && strings.Contains(f.Message, "rack=$(rack)") && strings.Contains(f.Fix, "groups.web.userData")
	}) {
		t.Errorf("got %+v", p.Findings)
	}
}
