package cluster

import (
	"context"
	"time"
)

// AwaitChange sleeps in steps until the cluster differs from the last view, or the longest time has passed.
func (c *Cluster) AwaitChange(ctx context.Context, step, longest time.Duration) error {
	for left := longest; ; left -= step {
		if err := Sleep(ctx, min(step, left)); err != nil || left <= step || c.changed.Load() {
			return err
		}
	}
}
