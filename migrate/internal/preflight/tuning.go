package preflight

import (
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// tuningChecks are those that concern a plan with no groups.
var tuningChecks = []string{
	"blockers", "staleness", "earlier-phases", "karpenter", "interruption-queue", "kubernetes-permissions", "aws-permissions",
	"load-balancers", "placeholders", "health", "own-pod",
}

// tuningWrites are those of a tuning and of its rollback.
var tuningWrites = slices.Concat(drainWrites, []access{{"", "pods", "", []string{"get", "patch"}}})

func (c *checker) staleTuning(ctx context.Context) ([]Check, error) {
	stale, err := step.StaleTuning(ctx, c.Run)
	return orPassed(asChecks(Fail, stale), "the settings that it changes are as planned"), err
}

// readsTypes tries the one thing that a tuning needs of AWS.
func (c *checker) readsTypes(ctx context.Context) ([]Check, error) {
	if c.phase.Name != planfile.Tune {
		return nil, nil
	}
	_, err := step.ReadTypes(ctx, c.Run, c.view.Nodes, nil)
	if blocked, refused := errors.AsType[*run.Blocked](err); refused {
		return asChecks(Fail, blocked.Obstacles), nil
	}
	return passed("you may read the instance types"), err
}

// hasNodeOfAnyGroup asks AWS for the cluster's groups, of which the plan names none.
func hasNodeOfAnyGroup(ctx context.Context, p *plan.Plan, config aws.Config, nodes []corev1.Node) (bool, error) {
	scan, err := snapshot.ScanAWS(ctx, p.Cluster.Name, config, snapshot.AWSOptions{GroupsOnly: true})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(nodegroup.Resolve(&scan.AWS, nil), func(g *nodegroup.Group) bool {
		state := groups.Saved(g)
		return slices.ContainsFunc(nodes, func(node corev1.Node) bool { return state.Has(nodegroup.InstanceID(&node)) })
	}), nil
}
