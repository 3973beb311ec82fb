package preflight

import (
	"context"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// ownPod finds a run that would have to wait for, or evict, itself.
func (c *checker) ownPod(ctx context.Context) ([]Check, error) {
	if _, err := c.Members(ctx, c.view); err != nil || c.options.Pod == "" {
		return nil, err
	}
	for _, pod := range c.view.Pods {
		node := c.view.Node(pod.Spec.NodeName)
		if pod.Name != c.options.Pod || node == nil {
			continue
		}
		group, err := c.Group(c.GroupOf(node))
		drained := err == nil && (group.Role == plan.Migrated || group.Role == plan.Home)
		if drained || cluster.PoolOf(node) != "" {
			return []Check{found(Fail, "run it on a group that stays, on Fargate, or outside the cluster",
				"this command runs in pod %s on node %s, which the %s or its rollback may drain", cluster.PodName(pod), node.Name, c.Plan.Noun())}, nil
		}
		return passed("it runs on %s, which stays", node.Name), nil
	}
	return nil, nil
}
