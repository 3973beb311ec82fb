package capacity

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

const (
	// A group is tight if it cannot grow by this share of its size.
	tightBelow = 0.25
	// noRoomAfter is how long the scheduler may place nothing before that is taken for a lack of room.
	noRoomAfter = 10 * time.Second
)

// bookings are placeholders made ahead of their batch. They are a help and never a condition.
type bookings struct {
	// unclaimed holds the keys of those whose batch has not come.
	unclaimed sets.Set[string]
	// strandedBefore holds the pods that had no node before anything was booked.
	strandedBefore sets.Set[types.UID]
	// lastWhole is when no other pod was last seen without room.
	lastWhole time.Time
}

// keepOut reports whether a real pod has come to be without room while the bookings hold some.
func (b bookings) keepOut(view *cluster.View) bool {
	return len(b.unclaimed) > 0 && !b.strandedBefore.IsSuperset(stranded(view))
}

// Book reserves room, largest pod first, for all the needs that go back to a group which can hardly grow.
// The scheduler spreads pods evenly, so batch by batch the small ones would leave no node with room for a large one.
// If they do not all fit, it warns and holds nothing. Call it before any other reservation.
func (c *Reserver) Book(ctx context.Context, view *cluster.View, needs []Need) error {
	needs, groupNames, err := c.boundForTightGroups(ctx, view, needs)
	if err != nil || len(needs) == 0 {
		return err
	}
	c.run.Say("reserving room for %s, the largest first", wording.Count(len(needs), "pod"))
	c.booked = bookings{unclaimed: sets.New[string](), strandedBefore: stranded(view)}
	unplaced, err := c.placeAll(ctx, needs)
	if errors.As(err, new(*run.Blocked)) {
		// The drain names the pods whose placeholders are refused, and moves the others.
		return c.cancelBookings(ctx)
	}
	if err != nil {
		return err
	}
	c.booked.lastWhole = time.Now()
	if unplaced == 0 {
		return nil
	}
	c.run.Warn("the groups have no room for %d of those pods, and can hardly grow; raise the maximum size of %s now, or the rollback may stop",
		unplaced, strings.Join(groupNames, " or "))
	return c.cancelBookings(ctx)
}

// boundForTightGroups returns the needs whose pool was made from a tight group, largest first, and the names of those groups.
func (c *Reserver) boundForTightGroups(ctx context.Context, view *cluster.View, needs []Need) ([]Need, []string, error) {
	var names []string
	size := map[*corev1.Pod]float64{}
	for _, group := range c.run.Plan.Groups {
		// A placeholder that has to be near another pod has no place until that pod has moved.
		own := lo.Filter(needs, func(need Need, _ int) bool {
			return slices.Contains(group.Pools, cluster.PoolOf(view.Node(need.Pod.Spec.NodeName))) && !followsAnother(need.Pod)
		})
		if len(own) == 0 {
			continue
		}
		nodes, state, err := c.run.Staying(ctx, view, group)
		if err != nil {
			return nil, nil, err
		}
		if len(nodes) == 0 || float64(state.Max-state.Desired) >= tightBelow*float64(state.Desired) {
			continue
		}
		names = append(names, group.Name)
		for _, need := range own {
			size[need.Pod] = shareOf(nodes[0], need.Pod)
		}
	}
	needs = lo.Filter(needs, func(need Need, _ int) bool { return lo.HasKey(size, need.Pod) })
	slices.SortStableFunc(needs, func(a, b Need) int { return cmp.Compare(size[b.Pod], size[a.Pod]) })
	return needs, names, nil
}

// placeAll makes the placeholders in order, which is the scheduler's too, and returns how many got no node.
func (c *Reserver) placeAll(ctx context.Context, needs []Need) (unplaced int, err error) {
	var changed time.Time
	err = c.run.Await(ctx, "room on the groups", func(view *cluster.View) ([]run.Obstacle, error) {
		var obstacles []run.Obstacle
		for _, need := range needs {
			placeholder, placed, err := c.holdFor(ctx, view, need)
			if err != nil {
				return nil, err
			}
			c.booked.unclaimed.Insert(need.key())
			if !placed {
				obstacle := c.noRoom(placeholder, "pod "+cluster.PodName(need.Pod))
				// This wait ends by itself, however short the timeout is.
				obstacle.Patience = 2 * noRoomAfter
				obstacles = append(obstacles, obstacle)
			}
		}
		if len(obstacles) != unplaced {
			unplaced, changed = len(obstacles), time.Now()
		}
		if time.Since(changed) > noRoomAfter {
			return nil, nil
		}
		return obstacles, nil
	})
	return unplaced, err
}

// giveWay cancels the bookings once a real pod, or the batch itself, goes without room: they may be what holds it.
func (c *Reserver) giveWay(ctx context.Context, view *cluster.View) error {
	if len(c.booked.unclaimed) == 0 {
		return nil
	}
	batchWaits := lo.SomeBy(lo.Values(view.Placeholders), func(pod *corev1.Pod) bool {
		return cluster.IsUnschedulable(pod) && !followsAnother(pod)
	})
	if !batchWaits && !c.booked.keepOut(view) {
		c.booked.lastWhole = time.Now()
	}
	if time.Since(c.booked.lastWhole) <= noRoomAfter {
		return nil
	}
	c.run.Say("giving up the room reserved for later batches, since a pod has none now")
	return c.cancelBookings(ctx)
}

func (c *Reserver) cancelBookings(ctx context.Context) error {
	for _, key := range slices.Sorted(maps.Keys(c.booked.unclaimed)) {
		if err := c.drop(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// stranded returns the real pods that the scheduler has found no node for.
func stranded(view *cluster.View) sets.Set[types.UID] {
	found := sets.New[types.UID]()
	for _, pod := range view.PodsOn("") {
		if cluster.IsUnschedulable(pod) {
			found.Insert(pod.UID)
		}
	}
	return found
}
