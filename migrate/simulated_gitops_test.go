package migrate_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func TestASingleReplicaMovesUnderGitOpsWithoutACommit(t *testing.T) {
	c := toShift()
	admin := c.AddDeployment(fixtures.Workload{Name: "admin"})
	metav1.SetMetaDataAnnotation(&admin.ObjectMeta, trackingID, "platform:apps/Deployment:default/admin")
	for _, deployment := range c.Kubernetes.Deployments {
		if deployment.Name == "cluster-autoscaler" {
			// No longer a Helm release, it needs no commit either.
			delete(deployment.Labels, "app.kubernetes.io/managed-by")
			deployment.Annotations = nil
		}
	}
	newScene(t, c, "strategy: cordon").play(t, func(s *simulated) {
		for _, do := range []command{through(plan.Finalize), backTo("")} {
			operator, restarted := s.Connect(), false
			operator.After = func(write string) { restarted = restarted || write == "patch deployments/default/admin" }
			if err := s.runAs(operator, migrate.Options{GitOps: true}, do); err != nil || !restarted || s.said("commit") {
				s.t.Fatalf("it should be restarted directly, with nothing asked of its owner: %v", err)
			}
		}
		s.assertAsItBegan()
	})
}
