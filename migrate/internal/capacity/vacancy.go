package capacity

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// replacedWithin is how long after a pod has gone its room is kept for a replacement.
const replacedWithin = 30 * time.Second

// promiseLasts is how long a promise of room holds unless it is repeated.
const promiseLasts = 10 * time.Second

// vacancy is room that has been released for a replacement that has no node yet.
type vacancy struct {
	pod *corev1.Pod
	ref workload.Ref
	// node is nil if an earlier run released the room.
	node *corev1.Node
	// places names the nodes where the room may be by now, since other replacements can swap theirs for it.
	places sets.Set[string]
	// since is when it was released, and podSeen when the old pod last existed.
	since, podSeen time.Time
	// others holds the workload's pods that are not the replacement.
	others sets.Set[types.UID]
	// promised is set while the placeholder still holds the room. since is then when that was last confirmed.
	promised bool
	// podsOnly is set where the workload is known only by its pods, and so may be missing until the replacement comes.
	podsOnly bool
	stateful bool
}

func vacancyFor(need Need, node *corev1.Node) vacancy {
	v := vacancy{
		pod: need.Pod, ref: need.Workload.Ref, node: node, since: time.Now(), podSeen: time.Now(),
		places: sets.New[string](), others: sets.New[types.UID](), stateful: need.Workload.Stateful(),
		podsOnly: need.Workload.Object == nil || !need.Workload.Replaced(),
	}
	if node != nil {
		v.places.Insert(node.Name)
	}
	for _, pod := range need.Workload.Pods {
		if pod.Spec.NodeName != "" {
			v.others.Insert(pod.UID)
		}
	}
	return v
}

func (v vacancy) holdsUp(pod *corev1.Pod) run.Obstacle {
	return run.Obstacle{What: "pod " + cluster.PodName(pod) + " waits until the replacement of " + cluster.PodName(v.pod) + " has a node"}
}

// Release frees the room of the needs, for their replacements to take.
func (c *Reserver) Release(ctx context.Context, view *cluster.View, needs ...Need) error {
	for _, need := range needs {
		if err := c.Vacate(view, need)(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Vacate counts the need's room as released, and returns the write that frees it, which any goroutine may send.
func (c *Reserver) Vacate(view *cluster.View, need Need) func(context.Context) error {
	c.open(view, need, false)
	return c.forget(need.key())
}

func (c *Reserver) open(view *cluster.View, need Need, promised bool) {
	if node := c.NodeFor(view, need); node != nil {
		v := vacancyFor(need, node)
		v.promised = promised
		c.vacancies = append(slices.DeleteFunc(c.vacancies, func(old vacancy) bool { return old.promised && old.pod.UID == need.Pod.UID }), v)
	}
}

// Promise keeps the room of a pod that someone else will stop, at any moment. Its placeholder stays, and new
// ones keep clear as if it had gone. Repeat it on every turn, and then call Redeem.
func (c *Reserver) Promise(view *cluster.View, need Need) { c.open(view, need, true) }

// Redeem releases promised room once the pod is shutting down, at a good moment. If none comes, Tend does when the pod has gone.
func (c *Reserver) Redeem(ctx context.Context, view *cluster.View, need Need) error {
	obstacles, err := c.Secure(ctx, view, need)
	if _, waits := c.OutOfTurn(view, need); err != nil || waits || len(obstacles) > 0 || need.Pod.DeletionTimestamp == nil {
		c.Promise(view, need)
		return err
	}
	return c.Release(ctx, view, need)
}

// Expect notes pods that an earlier run evicted, whose replacements are still to be made.
func (c *Reserver) Expect(needs ...Need) {
	for _, need := range needs {
		c.vacancies = append(c.vacancies, vacancyFor(need, nil))
	}
}

// Awaits reports whether some room that was released is still to be taken, and so only looks free.
func (c *Reserver) Awaits(view *cluster.View) bool { return len(c.openVacancies(view)) > 0 }

// openVacancies forgets the vacancies that have been filled, or never will be, and returns the rest.
func (c *Reserver) openVacancies(view *cluster.View) []vacancy {
	var open []vacancy
	for _, v := range c.vacancies {
		w := view.Workloads.Get(v.ref)
		if view.Has(v.pod) {
			v.podSeen = time.Now()
		}
		if v.promised && !view.Has(v.pod) {
			v.promised, v.since = false, time.Now()
		}
		// An operator may itself be moving.
		keptFor := lo.Ternary(v.podsOnly && v.stateful, max(replacedWithin, c.run.Patience()), replacedWithin)
		if w == nil && !v.podsOnly || time.Since(v.podSeen) > keptFor || v.promised && time.Since(v.since) > promiseLasts {
			continue
		}
		filler := slices.IndexFunc(lo.FromPtr(w).Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" && !v.others.Has(pod.UID) })
		if filler < 0 {
			open = append(open, v)
			continue
		}
		pod := w.Pods[filler]
		for _, other := range c.vacancies {
			other.others.Insert(pod.UID)
			if !v.places.Has(pod.Spec.NodeName) && other.places.Has(pod.Spec.NodeName) {
				other.places.Insert(v.places.UnsortedList()...)
			}
		}
	}
	c.vacancies = open
	return open
}
