package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

func TestUserDataFindingQuotesTheLineAndNamesTheKey(t *testing.T) {
	cluster := fixtures.NewCluster("prod")
	cluster.AddGroup(fixtures.Group{
		Name: "web", CustomAMI: "golden", UserData: "#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args --node-labels=rack=$(rack)\n",
	})
	p := planOf(t, cluster, "")
	if !slices.ContainsFunc(p.Findings, func(f finding.Finding) bool {
		return f.Code == "user-data-computed-at-boot" && strings.Contains(f.Message, "rack=$(rack)") && strings.Contains(f.Fix, "groups.web.userData")
	}) {
		t.Errorf("got %+v", p.Findings)
	}
}
