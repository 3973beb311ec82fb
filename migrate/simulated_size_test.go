package migrate_test

import (
	"strings"
	"testing"

	dynamicfake "k8s.io/client-go/dynamic/fake"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// A list for each node would make a rollback's time grow with the square of the cluster.
func TestARollbackListsNoNodeClaimsBetweenItsRemovals(t *testing.T) {
	c := fixtures.NewCluster("sized")
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: "apps", Nodes: 4, InstanceTypes: []string{"m6i.xlarge"}})
	c.AddDeployment(fixtures.Workload{Name: "big", Replicas: 4, CPU: "3", Group: "apps"})
	newScene(t, c, "strategy: cordon").play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		operator, claims := s.Connect(), len(s.NodeClaims())
		s.mustRunAs(operator, migrate.Options{}, backTo(""))
		var calls string
		for _, action := range operator.Dynamic.(*dynamicfake.FakeDynamicClient).Actions() {
			if action.GetResource().Resource == "nodeclaims" {
				calls += action.GetVerb() + " "
			}
		}
		if claims < 4 || !strings.Contains(calls, strings.Repeat("delete ", claims)) {
			s.t.Errorf("%d NodeClaims should be deleted in a row: %s", claims, calls)
		}
		s.assertAsItBegan()
	})
}
