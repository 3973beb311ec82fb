// Package move empties nodes without taking more from a workload than it can spare.
// One loop takes each node through its states, and no turn of it waits for anything.
package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/balancer"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/evict"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/gate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Fleet is the nodes to empty, and the way to remove them. It may grow or shrink meanwhile.
type Fleet interface {
	// List returns the groups, always in the same order, having cordoned every node that their pods must not land on.
	List(context.Context, *cluster.View) ([]Group, error)
	// Remove takes an empty node of the group at that place towards its end, and is called until there is no obstacle.
	// It calls ConfirmEmpty just before what cannot be taken back.
	Remove(ctx context.Context, group int, node *corev1.Node) ([]run.Obstacle, error)
	// Tend is called on each turn for a group whose drain has begun. Once the group has no nodes, it is done when there is no obstacle.
	Tend(ctx context.Context, view *cluster.View, group int) ([]run.Obstacle, error)
}

// Group is a part of a fleet. Its nodes begin before those of the next.
type Group struct {
	// Name says what the nodes are, such as "group web".
	Name string
	// Nodes have pods to lose, or have yet to be removed.
	Nodes []*corev1.Node
	// Terminating have been removed, and still exist.
	Terminating []*corev1.Node
	// Unproved are the pools that its pods go to and that need a canary.
	Unproved []string
}

type loop struct {
	run     *run.Run
	fleet   Fleet
	room    *capacity.Reserver
	evictor *evict.Evictor
	// protected workloads get do-not-disrupt as they move.
	protected map[workload.Ref]bool

	groups []Group
	// Among nodes, those that are under way are in the order in which they were admitted.
	nodes []*node
	// admitted is when the last one was, and wasFull the later of that and when no place was free.
	admitted, wasFull time.Time
	// before merges the nodes' notes of health.
	before cluster.Health
	// shortSince is since when each uncounted unit has had fewer pods than that, all of them ready.
	shortSince map[workload.Ref]time.Time
	// rolling holds the rollouts that are moving a workload now.
	rolling map[workload.Ref]*roll
	quotas  run.Quotas
	// proved is set once some workload has left a node, and is ready elsewhere.
	proved bool
	// unwell holds the units that have been named as unwell.
	unwell map[workload.Ref]bool

	// leaving is nil unless the drain may leave pods behind.
	leaving *leaving
	// replacing is nil unless the drain chooses its own nodes.
	replacing *replacing
	// idleSince is since when every node has been blocked.
	idleSince time.Time
	// stopped is set when the drain has ended short of its goal; gaveUp, if that was its own choice.
	stopped, gaveUp bool
	// saidToGo is how many nodes each group was last said to have left.
	saidToGo map[int]int

	balancers *balancer.Set
	hooked    []hooked

	// brakes is nil where no gate, window or soak applies.
	brakes *brakes
}

// Drain empties and removes the fleet's nodes. name says what they are.
func Drain(ctx context.Context, r *run.Run, name string, fleet Fleet) error {
	return newLoop(r, fleet).drain(ctx, name)
}

// Discard is Drain for nodes that only the migration has used. No gate is asked about them.
func Discard(ctx context.Context, r *run.Run, name string, fleet Fleet) error {
	l := newLoop(r, fleet)
	l.brakes = nil
	return l.drain(ctx, name)
}

func newLoop(r *run.Run, fleet Fleet) *loop {
	room := capacity.NewOverlapping(r)
	l := &loop{run: r, fleet: fleet, room: room, evictor: evict.New(r, room), protected: r.Plan.DoNotDisrupt(), rolling: map[workload.Ref]*roll{}}
	l.saidToGo = map[int]int{}
	l.unwell, l.shortSince, l.balancers = map[workload.Ref]bool{}, map[workload.Ref]time.Time{}, balancer.New(r)
	if !r.Backward {
		l.brakes = &brakes{afterNode: map[string]*gate.Check{}, ran: map[string][]string{}}
	}
	return l
}

func (l *loop) drain(ctx context.Context, name string) error {
	if err := l.begin(ctx); err != nil {
		return err
	}
	err := l.run.Follow(ctx, name, func(view *cluster.View) ([]run.Obstacle, error) { return l.turn(ctx, view, name) })
	if l.stopped = errors.As(err, new(*run.Blocked)) || errors.As(err, new(*gate.Tripped)) || errors.Is(err, run.ErrWindowClosed); l.stopped {
		view, failure := l.run.Cluster.View(ctx)
		if failure == nil {
			failure = l.serveAgain(ctx, view)
		}
		return cmp.Or(failure, err)
	}
	if err != nil {
		return err
	}
	return l.room.Close(ctx)
}

// begin allows for what an interrupted run left under way, and in a rollback books the room that is scarce.
func (l *loop) begin(ctx context.Context) error {
	view, err := l.run.Cluster.View(ctx)
	if err == nil {
		err = l.list(ctx, view)
	}
	if err == nil {
		err = l.readBalancers(ctx, view)
	}
	if err != nil {
		return err
	}
	for ref, ready := range l.before {
		u := view.Workloads.Unit(ref)
		if u == nil || u.Ready() >= ready || view.WorkloadOf(u) == nil {
			continue
		}
		w := view.WorkloadOf(u)
		l.evictor.Disturb(w, u)
		// Its operator has yet to replace a pod that has gone, and that was like its fellows.
		if w.Ref == ref && w.Stateful() && w.Object == nil && len(u.Pods) < int(min(ready, u.Wanted)) {
			gone := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}, Spec: w.Template.Spec}
			l.room.Expect(capacity.Need{Pod: gone, Workload: w})
		}
	}
	var needs, evicted []capacity.Need
	for _, n := range l.nodes {
		if l.inspect(view, n); n.needsConsent {
			continue
		}
		for _, need := range needsOf(view, view.PodsToMove(n.Name)) {
			switch w := need.Workload; {
			case need.Pod.DeletionTimestamp != nil:
				if w.Stateful() {
					evicted = append(evicted, need)
				}
			case w.Replaced() && (!n.blocked[need.Pod.UID] || l.heldForNow(view, need.Pod)):
				needs = append(needs, need)
			}
		}
	}
	l.room.Expect(evicted...)
	if !l.run.Backward {
		return nil
	}
	return l.room.Book(ctx, view, append(needs, evicted...))
}

func (l *loop) turn(ctx context.Context, view *cluster.View, name string) ([]run.Obstacle, error) {
	if err := l.list(ctx, view); err != nil {
		return nil, err
	}
	// Rollouts go first, so that one that has just finished is not started again from an older view.
	rollouts, err := l.advanceRollouts(ctx, view)
	if err != nil {
		return nil, err
	}
	// Nodes settle before any eviction, which would leave their workloads short again.
	// Removals come last, since they are slow and would leave the other stages an old view.
	for _, stage := range []func(context.Context, *cluster.View) error{
		l.readQuotas, l.acceptScaleDowns, l.reconsider, l.keepToWindows, l.settle, l.deregister, l.askAfterNodes, l.admit, l.reserve, l.start,
		l.evictAndRemove, l.room.Tend, l.serveAgain, l.readBalancers, l.findHooked,
	} {
		if err := stage(ctx, view); err != nil {
			return nil, err
		}
	}
	rest, err := l.replaceNext(ctx, view)
	more := len(rest) > 0
	if err == nil && !more {
		rest, err = l.tendGroups(ctx, view)
	}
	if err != nil {
		return nil, err
	}
	waits := lo.FromPtr(l.brakes).waits
	obstacles, busy := slices.Concat(waits, rollouts, l.obstacles(), rest), len(waits)+len(rollouts)+len(rest) > 0
	if (more || len(l.nodes) > 0) && l.pausable() {
		return nil, run.ErrWindowClosed
	}
	if len(l.nodes) == 0 {
		return obstacles, nil
	}
	givesUp, mayPass := l.givesUp(busy), slices.ContainsFunc(obstacles, func(o run.Obstacle) bool { return o.Patience > 0 })
	if !busy && (givesUp || !mayPass) && !slices.ContainsFunc(l.nodes, func(n *node) bool { return !n.needsConsent }) {
		return nil, &run.Blocked{Summary: "the drain of " + name + " needs consent", Obstacles: obstacles}
	}
	if givesUp {
		return nil, &run.Blocked{Summary: "the drain of " + name + " has done all that it can", Obstacles: lo.UniqBy(obstacles, func(o run.Obstacle) string { return o.What })}
	}
	return append(obstacles, l.workLeft(view)), nil
}

// list brings the nodes in line with the fleet.
func (l *loop) list(ctx context.Context, view *cluster.View) (err error) {
	if l.groups, err = l.fleet.List(ctx, view); err != nil {
		return err
	}
	l.nodes = l.in(queued, reserving, evicting, deregistering, removing)
	known, listed := map[string]*node{}, map[string]bool{}
	for _, n := range l.nodes {
		known[n.Name] = n
	}
	l.before = cluster.Health{}
	for i, group := range l.groups {
		for _, live := range group.Nodes {
			n := known[live.Name]
			if n == nil {
				n = &node{group: i, before: view.NotedOn(live), moved: map[workload.Ref]bool{}, replaced: map[workload.Ref]bool{}}
				l.nodes = append(l.nodes, n)
			}
			n.Node, listed[live.Name] = live, true
			l.before.Merge(n.before)
		}
	}
	var gone []*node
	l.nodes, gone = lo.FilterReject(l.nodes, func(n *node, _ int) bool { return listed[n.Name] })
	for _, n := range gone {
		n.dropChecks()
	}
	return nil
}

func (l *loop) remove(ctx context.Context) error {
	for _, n := range l.in(removing) {
		obstacles, err := l.fleet.Remove(ctx, n.group, n.Node)
		switch {
		case errors.Is(err, errOccupied):
			n.enter(evicting)
		case err != nil:
			return err
		case len(obstacles) == 0:
			n.enter(removed)
		}
		n.obstacles = obstacles
	}
	return nil
}

func (l *loop) tendGroups(ctx context.Context, view *cluster.View) ([]run.Obstacle, error) {
	var all []run.Obstacle
	for i, group := range l.groups {
		if len(group.Nodes) > 0 && !slices.ContainsFunc(l.nodes, func(n *node) bool { return n.group == i && n.state != queued }) {
			continue
		}
		obstacles, err := l.fleet.Tend(ctx, view, i)
		if err != nil {
			return nil, err
		}
		all = append(all, obstacles...)
	}
	return all, nil
}

// obstacles returns those of the nodes that are under way, and then what blocks the others.
func (l *loop) obstacles() []run.Obstacle {
	var moving, blocking []run.Obstacle
	for _, n := range l.nodes {
		moving, blocking = append(moving, n.obstacles...), append(blocking, n.blockers...)
	}
	return append(moving, blocking...)
}

// workLeft outweighs the other obstacles, which come and go, so that each eviction, deregistration and removal counts as progress.
func (l *loop) workLeft(view *cluster.View) run.Obstacle {
	const step = 1000
	obstacle := run.Obstacle{What: wording.Count(len(l.nodes), "node") + " to go"}
	for _, n := range l.nodes {
		obstacle.Weight += step * (lo.Ternary(n.deregistered, 1, 2) + len(slices.DeleteFunc(view.PodsToMove(n.Name), l.evictor.Evicted)))
	}
	for _, group := range l.groups {
		obstacle.Weight += step / 2 * len(group.Terminating)
	}
	return obstacle
}

var errOccupied = errors.New("the node has a pod")

// ConfirmEmpty asks the API server itself. If a pod has arrived, its error has the node drained again.
func ConfirmEmpty(ctx context.Context, c *cluster.Cluster, node *corev1.Node) error {
	pods, err := cluster.Fetch(ctx, func(ctx context.Context) (*corev1.PodList, error) {
		return c.Kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
	})
	if err != nil {
		return fmt.Errorf("listing the pods of node %s: %w", node.Name, err)
	}
	if slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name && cluster.MustMove(&pod) }) {
		return errOccupied
	}
	return nil
}
