// Package capacity makes room for pods before they move, by scheduling a
// placeholder for each and removing it at the last moment.
package capacity

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// showsWithin is how long a new placeholder may be missing from the view before it is made again.
const showsWithin = 15 * time.Second

// Need is a pod that is about to be replaced.
type Need struct {
	Pod      *corev1.Pod
	Workload *workload.Workload
	// Edit, if set, is how the replacement will differ from the pod.
	Edit func(*corev1.PodTemplateSpec)
	// Domain, if set, holds labels that the replacement's node must have.
	Domain map[string]string
	// On, if set, is the node to hold the room on. Karpenter launches nothing for such a placeholder.
	On *corev1.Node
}

func (n Need) key() string { return string(n.Pod.UID) }

// kin names the pods among which the pod's rules about its own kind hold: its workload's, or those of all the sets in its unit.
func (n Need) kin() workload.Ref {
	if unit := n.Workload.UnitOf(n.Pod); unit.Shared() {
		return unit.Ref
	}
	return n.Workload.Ref
}

// Reserver keeps the placeholders of one step.
type Reserver struct {
	run   *run.Run
	pools []*karpv1.NodePool
	held  map[string]reservation
	// class is the placeholders' PriorityClass, once the first has needed it.
	class *schedulingv1.PriorityClass
	// used is set by the first placeholder. Until then no pod is moving, and no node needs holding.
	used bool
	// settled is since when each group has had every node it was asked for.
	settled map[string]time.Time
	booked  bookings
	growth  growth

	vacancies []vacancy
	// overlaps is set where placeholders are made while other pods move.
	overlaps bool
	// sealed is when each node was last sealed. No seal is lifted while a batch is launching.
	sealed    map[string]time.Time
	launching bool
	// cameUp is when each empty node was first seen to have registered, or to be ready.
	cameUp map[nodeStage]time.Time
}

type reservation struct {
	pod     *corev1.Pod
	created time.Time
	// standsFor is the pod that it holds room for; nil for a fence or a probe.
	standsFor *corev1.Pod
	// yielded is when a real pod first kept it from being released.
	yielded time.Time
}

// NewReserver returns a Reserver that holds nothing yet.
func NewReserver(r *run.Run) *Reserver {
	return &Reserver{
		run: r, held: map[string]reservation{},
		settled: map[string]time.Time{}, sealed: map[string]time.Time{}, cameUp: map[nodeStage]time.Time{},
	}
}

// NewOverlapping returns a Reserver that may be asked for more room while pods move into what it has released.
func NewOverlapping(r *run.Run) *Reserver {
	c := NewReserver(r)
	c.overlaps = true
	return c
}

// Reserve makes sure that each need has a placeholder. It returns an obstacle for
// each that is not yet on a ready node, so call it on every turn until there is none.
func (c *Reserver) Reserve(ctx context.Context, view *cluster.View, needs ...Need) ([]run.Obstacle, error) {
	var obstacles []run.Obstacle
	for _, need := range needs {
		if err := c.fence(ctx, view, need); err != nil {
			return nil, err
		}
		c.booked.unclaimed.Delete(need.key())
		if _, held := c.held[need.key()]; !held {
			// Its room may have been released for an eviction that was then refused.
			c.vacancies = slices.DeleteFunc(c.vacancies, func(v vacancy) bool { return v.pod.UID == need.Pod.UID })
			waits, err := c.guardVacancies(ctx, view, need)
			if err != nil {
				return nil, err
			}
			if obstacles = append(obstacles, waits...); len(waits) > 0 {
				continue
			}
		}
		placeholder, placed, err := c.holdFor(ctx, view, need)
		if err != nil {
			return nil, err
		}
		if !placed {
			obstacles = append(obstacles, c.noRoom(placeholder, "pod "+cluster.PodName(need.Pod)))
		}
	}
	return obstacles, nil
}

func (c *Reserver) holdFor(ctx context.Context, view *cluster.View, need Need) (*corev1.Pod, bool, error) {
	placeholder, placed, err := c.hold(ctx, view, need.key(), func() (*corev1.Pod, error) { return c.placeholderFor(ctx, view, need) })
	if held, found := c.held[need.key()]; found {
		held.standsFor = need.Pod
		c.held[need.key()] = held
	}
	return placeholder, placed, err
}

// Tend should end every turn that reserves. It frees room that is no longer needed, or is needed
// more by another pod, and in a rollback grows the groups for placeholders that wait.
func (c *Reserver) Tend(ctx context.Context, view *cluster.View) error {
	for key, held := range c.held {
		// Left pending, the placeholder of a pod that has gone would be every eviction's rival.
		gone := held.standsFor != nil && !view.Has(held.standsFor)
		// A fence on a node that is open again would keep a replacement from its room there.
		if fenced := view.Node(held.pod.Spec.NodeName); gone || fenced != nil && !cluster.IsLeaving(fenced) {
			if err := c.drop(ctx, key); err != nil {
				return err
			}
		}
	}
	if err := c.liftSeals(ctx, view); err != nil {
		return err
	}
	if err := c.giveWay(ctx, view); err != nil {
		return err
	}
	return c.growGroups(ctx, view)
}

// hold keeps one placeholder alive under the key, and reports whether it is on a usable node.
func (c *Reserver) hold(ctx context.Context, view *cluster.View, key string, build func() (*corev1.Pod, error)) (*corev1.Pod, bool, error) {
	if held, found := c.held[key]; found {
		if pod, placed := held.look(view); pod != nil && (!cluster.IsUnschedulable(pod) || len(c.threatened(view, pod)) == 0) {
			return pod, placed, nil
		}
		if err := c.drop(ctx, key); err != nil {
			return nil, false, err
		}
	}
	pod, err := build()
	if err != nil {
		return nil, false, err
	}
	// A new name each time, so that a view can never confuse it with one just deleted.
	pod.Name = "placeholder-" + rand.String(12)
	if err := c.create(ctx, view, pod); err != nil {
		return nil, false, err
	}
	c.held[key], c.used = reservation{pod: pod, created: time.Now()}, true
	return pod, false, nil
}

// look returns the placeholder, and whether it holds room on a ready node. It is nil if it has to be made again.
func (r reservation) look(view *cluster.View) (pod *corev1.Pod, placed bool) {
	pod, young := view.Placeholders[r.pod.Name], time.Since(r.created) < showsWithin
	if pod == nil {
		return lo.Ternary(young, r.pod, nil), false
	}
	isFence, node := r.pod.Spec.NodeName != "", view.Node(pod.Spec.NodeName)
	switch {
	case isFence, pod.Spec.NodeName == "", node == nil && young:
		return pod, false
	case usable(node, pod):
		return pod, cluster.IsReady(node)
	}
	return nil, false
}

func usable(node *corev1.Node, pod *corev1.Pod) bool {
	return node != nil && !cluster.IsLeaving(node) && pod.DeletionTimestamp == nil && !workload.IsFinished(pod)
}

// Cancel gives up the room of pods that are not moving after all.
func (c *Reserver) Cancel(ctx context.Context, needs ...Need) error {
	for _, need := range needs {
		if err := c.drop(ctx, need.key()); err != nil {
			return err
		}
	}
	return nil
}

// Close removes every placeholder that is still held, and every seal.
func (c *Reserver) Close(ctx context.Context) error {
	for key := range c.held {
		if err := c.drop(ctx, key); err != nil {
			return err
		}
	}
	return unsealAll(ctx, c.run.Cluster)
}

func (c *Reserver) drop(ctx context.Context, key string) error {
	return c.forget(key)(ctx)
}

// forget returns the write that deletes the placeholder. If that fails the run stops, and Clear finds it.
func (c *Reserver) forget(key string) func(context.Context) error {
	held, found := c.held[key]
	delete(c.held, key)
	c.booked.unclaimed.Delete(key)
	return func(ctx context.Context) error {
		if !found {
			return nil
		}
		return deletePlaceholder(ctx, c.run.Cluster, held.pod.Name)
	}
}

// Clear removes the placeholders and seals that a run left when it stopped, and calls removed after each placeholder.
func Clear(ctx context.Context, c *cluster.Cluster, removed func()) error {
	left, err := cluster.Fetch(ctx, func(ctx context.Context) (*corev1.PodList, error) {
		return c.Kube.CoreV1().Pods(plan.Namespace).List(ctx, metav1.ListOptions{LabelSelector: cluster.PlaceholderLabel})
	})
	if err != nil {
		return fmt.Errorf("listing placeholder pods: %w", err)
	}
	for _, pod := range left.Items {
		if err := deletePlaceholder(ctx, c, pod.Name); err != nil {
			return err
		}
		removed()
	}
	return unsealAll(ctx, c)
}

func deletePlaceholder(ctx context.Context, c *cluster.Cluster, name string) error {
	err := c.Write(ctx, func(ctx context.Context) error {
		return cluster.Gone(c.Kube.CoreV1().Pods(plan.Namespace).Delete(ctx, name, *metav1.NewDeleteOptions(0)))
	})
	if err != nil {
		return fmt.Errorf("deleting the placeholder pod %s: %w", name, err)
	}
	return nil
}

// ShortHash makes a label value or a name part out of any text.
func ShortHash(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))[:16]
}
