package run

import (
	"context"
	"time"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
)

// hookWait is what has been seen of one group's lifecycle hooks.
type hookWait struct {
	limit time.Duration
	// began has when each instance was first seen held.
	began map[string]time.Time
	until time.Time
}

// HookedUntil returns the last time at which a lifecycle hook was seen to hold one of the group's terminations, within what
// the hook allows. As an Obstacle's Until, it keeps the timeout from starting meanwhile. It is zero if no hook has been seen to.
func (r *Run) HookedUntil(ctx context.Context, group groups.State) time.Time {
	if r.hooks == nil {
		r.hooks = map[string]hookWait{}
	}
	wait, known := r.hooks[group.Name]
	if len(group.Hooked) == 0 {
		return wait.until
	}
	if !known {
		wait = hookWait{limit: r.Groups.HookLimit(ctx, group), began: map[string]time.Time{}}
	}
	for _, instance := range group.Hooked {
		if wait.began[instance].IsZero() {
			wait.began[instance] = time.Now()
		}
		if time.Since(wait.began[instance]) <= wait.limit {
			wait.until = time.Now()
		}
	}
	r.hooks[group.Name] = wait
	return wait.until
}
