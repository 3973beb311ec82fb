package rollout

import (
	"context"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// podsPerNode turns the pace's batch of nodes into a batch of pods to roll at once.
const podsPerNode = 20

// Roll adds edits in bounded batches, each finished and healthy before the next.
func Roll(ctx context.Context, r *run.Run, changes []Change) error {
	return inBatches(ctx, r, changes, rollBatch)
}

func inBatches(ctx context.Context, r *run.Run, changes []Change, do func(context.Context, *run.Run, *cluster.View, []Change) error) error {
	for len(changes) > 0 {
		view, err := r.Cluster.View(ctx)
		if err != nil {
			return err
		}
		size := batchSize(view, changes, r.Plan.Settings.Pace.BatchNodes*podsPerNode)
		if err := do(ctx, r, view, changes[:size]); err != nil {
			return err
		}
		changes = changes[size:]
	}
	return nil
}

func batchSize(view *cluster.View, changes []Change, podLimit int) int {
	pods := 0
	for i, change := range changes {
		if w := view.Workloads.Get(change.Ref); w != nil {
			pods += max(1, len(Needs(w, change)))
		}
		if pods > podLimit && i > 0 {
			return i
		}
	}
	return len(changes)
}

func rollBatch(ctx context.Context, r *run.Run, view *cluster.View, batch []Change) error {
	if err := recordUndo(ctx, r, view, batch...); err != nil {
		return err
	}
	room := capacity.NewReserver(r)
	roller := NewRoller(r, room)
	err := r.Await(ctx, wording.Count(len(batch), "workload"), func(view *cluster.View) ([]run.Obstacle, error) {
		var all []run.Obstacle
		for _, change := range batch {
			obstacles, err := roller.Advance(ctx, view, change)
			if err != nil {
				return nil, err
			}
			all = append(all, obstacles...)
		}
		return all, room.Tend(ctx, view)
	})
	if err != nil {
		return err
	}
	if err := respread(ctx, r, room, batch); err != nil {
		return err
	}
	return room.Close(ctx)
}
