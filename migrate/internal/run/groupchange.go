package run

import (
	"context"
	"errors"
	"time"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// A change may take this long to show, so it is not sent again before. A refused
// one waits too, since a call whose reply was lost looks the same.
const resendAccepted, resendRefused = time.Minute, 10 * time.Second

// GroupChange is one change to a group, made over the turns of a wait.
type GroupChange struct {
	Group plan.Group
	// What completes "AWS has yet to".
	What string
	Made func(groups.State) bool
	Send func(context.Context, groups.State) error

	readAfter, sendAfter time.Time
	refusal              error
	// The wait for EKS's size has a bound of its own, so the timeout starts after it.
	laggedUntil time.Time
}

// Advance takes the change as far as it can go now. It is done when there is no obstacle.
// The change is sent only on a fresh reading that lacks it, so it is never made twice.
func (r *Run) Advance(ctx context.Context, c *GroupChange) ([]Obstacle, error) {
	if !time.Now().Before(c.readAfter) {
		state, err := r.FreshState(ctx, c.Group)
		if err == nil && !state.Gone && !c.Made(state) && !state.Updating && time.Now().After(c.sendAfter) {
			if c.refusal = c.Send(ctx, state); !errors.Is(c.refusal, groups.ErrLagging) {
				c.sendAfter = time.Now().Add(lo.Ternary(c.refusal == nil, resendAccepted, resendRefused))
			}
			// Even after a refusal: it may be because the change is there already.
			state, err = r.FreshState(ctx, c.Group)
		}
		switch {
		case err == nil && (state.Gone || c.Made(state)):
			return nil, nil
		case c.refusal != nil && !errors.Is(c.refusal, groups.ErrBusy):
			return nil, c.refusal
		case err != nil:
			return nil, err
		}
		c.readAfter = time.Now().Add(describeEvery)
	}
	obstacle := Obstacle{What: "AWS has yet to " + c.What, Fix: "look at the updates and activities of group " + c.Group.Name + " in AWS"}
	if c.refusal != nil {
		obstacle.Detail = func(context.Context) string { return c.refusal.Error() }
	}
	if errors.Is(c.refusal, groups.ErrLagging) {
		obstacle.What = "EKS shows another desired size for group " + c.Group.Name + " than its Auto Scaling group has"
		c.laggedUntil = time.Now()
	}
	obstacle.Until = c.laggedUntil
	return []Obstacle{obstacle}, nil
}

// ChangeGroup makes one change to a group, and waits until AWS shows it.
func (r *Run) ChangeGroup(ctx context.Context, group plan.Group, what string, made func(groups.State) bool, send func(groups.State) error) error {
	change := &GroupChange{Group: group, What: what, Made: made, Send: func(_ context.Context, s groups.State) error { return send(s) }}
	return r.Await(ctx, "group "+group.Name, func(*cluster.View) ([]Obstacle, error) { return r.Advance(ctx, change) })
}
