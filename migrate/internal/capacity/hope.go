package capacity

import (
	"context"
	"time"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Hopeless names a need that has long had no room on the groups, while none of them grew.
// A rollback gives it up, since its placeholder would keep every other pod waiting.
func (c *Reserver) Hopeless(ctx context.Context, view *cluster.View, need Need) (run.Obstacle, bool, error) {
	held, found := c.held[need.key()]
	if !found || !c.run.Backward || !workload.AvoidsKarpenter(&held.pod.Spec) {
		return run.Obstacle{}, false, nil
	}
	placeholder := view.Placeholders[held.pod.Name]
	if placeholder == nil || !cluster.IsUnschedulable(placeholder) {
		return run.Obstacle{}, false, nil
	}
	if err := c.noteGrowth(ctx, view); err != nil || time.Since(lo.Latest(held.created, c.growing)) < max(c.run.Patience(), 3*noRoomAfter) {
		return run.Obstacle{}, false, err
	}
	obstacle := c.noRoom(placeholder, "pod "+cluster.PodName(need.Pod))
	obstacle.What, obstacle.Detail, obstacle.Lasting = obstacle.What+": its placeholder "+cluster.Trouble(placeholder), nil, true
	return obstacle, true, nil
}

func (c *Reserver) noteGrowth(ctx context.Context, view *cluster.View) error {
	if time.Since(c.growthChecked) < time.Second {
		return nil
	}
	c.growthChecked = time.Now()
	for _, group := range c.run.Plan.Groups {
		nodes, state, err := c.run.Staying(ctx, view, group)
		if err != nil {
			return err
		}
		if c.run.Round.Moves(group.Name) && lo.CountBy(nodes, cluster.IsReady) < int(state.Desired) {
			c.growing = time.Now()
		}
	}
	return nil
}
