package move

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/gate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// state is how far a node has got. None is stored: a resumed run finds it again from the cluster.
type state int

const (
	// queued nodes hold nothing. One that has blockers is set aside.
	queued state = iota
	// reserving nodes wait for room for their pods, and then for their turn.
	reserving
	// evicting nodes lose their pods, and wait until the replacements are ready.
	evicting
	// deregistering nodes are empty, and wait for their load balancers. They hold no place.
	deregistering
	// removing nodes are empty, and have been handed to the fleet.
	removing
	removed
)

type node struct {
	*corev1.Node
	group int
	state state
	since time.Time
	// obstacles are what it waits for in its state.
	obstacles []run.Obstacle
	// hasRoom is set while it is reserving and could begin.
	hasRoom bool
	// called is set while it is reserving, and its turn has come: only gates keep it from beginning.
	called bool
	// gates are its before-node gates, and passed is set once they have.
	gates  *gate.Check
	passed bool
	// deregistered is set once it has been found to be no target.
	deregistered bool

	// blockers are what only time or the operator can clear, and blocked holds their pods.
	blockers     []run.Obstacle
	blocked      map[types.UID]bool
	needsConsent bool
	// named is the blocker that the operator was last told of.
	named      string
	saidToWait bool

	before cluster.Health
	// moved holds the units that this run has taken a pod of.
	moved map[workload.Ref]bool
	// replaced holds those that have been whole since. What they lose later is another node's doing.
	replaced map[workload.Ref]bool
	canary   *canary
}

func (n *node) enter(s state) {
	n.state, n.since, n.obstacles, n.hasRoom, n.called = s, time.Now(), nil, false, false
}

// begun reports whether this run or an earlier one has started on its pods.
func (n *node) begun() bool { return len(n.before) > 0 }

func (l *loop) in(states ...state) []*node {
	return lo.Filter(l.nodes, func(n *node, _ int) bool { return slices.Contains(states, n.state) })
}

// inspect finds what blocks the node.
func (l *loop) inspect(view *cluster.View, n *node) {
	if l.leaving != nil {
		l.inspectEach(view, n)
		return
	}
	n.blockers, n.blocked = Holdups(l.run, view, n.Node), map[types.UID]bool{}
	n.needsConsent = len(n.blockers) > 0
	for _, pod := range view.PodsToMove(n.Name) {
		if n.needsConsent {
			n.blocked[pod.UID] = !l.evictor.Evicted(pod)
		} else if obstacle, blocked := l.blocker(view, pod); blocked {
			n.blockers, n.blocked[pod.UID] = append(n.blockers, obstacle), true
		}
	}
	l.keepServing(view, n)
}

// movable returns the node's pods that are not blocked, with those that are shutting down.
func (n *node) movable(view *cluster.View) []*corev1.Pod {
	return slices.DeleteFunc(view.PodsToMove(n.Name), func(pod *corev1.Pod) bool { return n.blocked[pod.UID] })
}

// settle moves on the nodes that have nothing left to move: to their removal, or aside if they are blocked.
// A node keeps its place until its pods' replacements are ready, so nodes that break pods stop the drain.
func (l *loop) settle(ctx context.Context, view *cluster.View) error {
	for _, n := range l.in(reserving, evicting) {
		l.inspect(view, n)
		l.noteReplaced(view, n)
		if n.obstacles = nil; len(n.movable(view)) > 0 {
			continue
		}
		if n.state == evicting {
			n.obstacles = l.shortfalls(view, n)
			if err := l.soak(ctx, view, n); err != nil {
				return err
			}
		}
		switch {
		case len(n.obstacles) > 0:
		case len(n.blockers) > 0:
			l.name(n)
			if err := l.requeue(ctx, view, n); err != nil {
				return err
			}
		case n.state == evicting:
			if n.obstacles = l.mayReturnTo(view, n); len(n.obstacles) == 0 {
				n.enter(deregistering)
			}
		}
	}
	return nil
}

// requeue frees the node's place, and its room for other nodes' pods.
func (l *loop) requeue(ctx context.Context, view *cluster.View, n *node) error {
	n.dropChecks()
	n.enter(queued)
	n.canary = nil
	return l.room.Cancel(ctx, needsOf(view, view.PodsToMove(n.Name))...)
}

// name tells the operator once why the node is set aside.
func (l *loop) name(n *node) {
	blocker, found := lo.Find(n.blockers, func(blocker run.Obstacle) bool { return !blocker.Expected })
	// A tuning needs no node to go, and warns only of one that it gives up.
	if !found || l.replacing != nil {
		if !n.saidToWait {
			n.saidToWait = true
			l.run.Say("%s: node %s goes later: %s", l.groups[n.group].Name, n.Name, n.blockers[0].What)
		}
		return
	}
	// The fix stays the same while the counts in a blocker change. A drain that leaves pods behind ends with their last causes.
	if n.named != blocker.Fix && (l.leaving == nil || n.named == "") {
		n.named = blocker.Fix
		l.run.Warn("%s: node %s is set aside, and the others go on: %s. To unblock it: %s", l.groups[n.group].Name, n.Name, blocker.What, blocker.Fix)
	}
}
