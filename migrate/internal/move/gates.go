package move

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/gate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
)

// batchFillsWithin is how long a node that has room waits for the rest of its batch, where batches do not overlap.
const batchFillsWithin = time.Minute

// brakes is what the gates, the windows and the soak between batches do to a drain. A rollback has none.
type brakes struct {
	// waits are what they wait for on this turn.
	waits []run.Obstacle
	// closed is set while no window is open.
	closed bool

	beforeBatch *gate.Check
	// inBatch is set from when a batch has passed its gates until its pods have moved.
	inBatch bool
	// readySince is since when some node of the next batch has had room.
	readySince time.Time
	afterNode  map[string]*gate.Check
	// ran holds the workloads that each node had when its turn came.
	ran map[string][]string
}

func (l *loop) called() []*node {
	return lo.Filter(l.in(reserving), func(n *node, _ int) bool { return n.called })
}

// halted reports whether nothing new may start.
func (l *loop) halted() bool {
	return l.brakes != nil && (l.brakes.closed || len(l.run.Gates.Holds()) > 0)
}

func (b *brakes) wait(obstacles []run.Obstacle, err error) (passed bool, _ error) {
	b.waits = append(b.waits, obstacles...)
	return err == nil && len(obstacles) == 0, err
}

// keepToWindows gives up, outside a window, the room of the nodes that have not begun.
// One whose gates are being asked may have had a hook run, so it counts as begun unless a gate holds.
func (l *loop) keepToWindows(ctx context.Context, view *cluster.View) error {
	b := l.brakes
	if b == nil {
		return nil
	}
	if b.waits, b.closed = nil, l.run.Gates.Closed(); !b.closed {
		return nil
	}
	held := len(l.run.Gates.Holds()) > 0
	for _, n := range l.in(reserving) {
		if held || !n.called {
			if err := l.requeue(ctx, view, n); err != nil {
				return err
			}
		}
	}
	return nil
}

// pausable reports whether the window has closed on work that is left, and nothing is in flight.
func (l *loop) pausable() bool {
	return l.brakes != nil && l.brakes.closed && len(l.brakes.waits)+len(l.rolling) == 0 && len(l.nodes) == len(l.in(queued))
}

// askAfterNodes asks the gates of each node that is done, or has gone by itself.
func (l *loop) askAfterNodes(ctx context.Context, view *cluster.View) error {
	b := l.brakes
	if b == nil {
		return nil
	}
	for _, name := range lo.Union(l.run.EmptiedNodes(view), lo.Keys(b.afterNode)) {
		if b.afterNode[name] == nil {
			if slices.ContainsFunc(l.nodes, func(n *node) bool { return n.Name == name }) {
				continue
			}
			b.afterNode[name] = l.run.Check(gate.AfterNode, []string{name}, b.ran[name])
		}
		passed, err := b.wait(l.run.Poll(ctx, b.afterNode[name], true))
		if passed {
			delete(b.afterNode, name)
			err = l.run.FinishNode(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayCall reports whether more nodes may have their turn. Where batches do not overlap, it takes the last one through what follows it.
func (l *loop) mayCall(ctx context.Context, view *cluster.View) (bool, error) {
	b := l.brakes
	if b == nil || !l.run.InStep() {
		return !l.halted(), nil
	}
	if len(l.called())+len(l.in(evicting)) > 0 {
		return false, nil
	}
	b.beforeBatch.Drop()
	if b.beforeBatch = nil; b.inBatch {
		if passed, err := b.wait(l.run.EndBatch(ctx)); !passed {
			return false, err
		}
		b.inBatch = false
	}
	if l.run.Soaking() || len(l.in(queued, reserving)) > 0 || lo.FromPtr(l.replacing).found {
		if passed, err := b.wait(l.run.SoakBatch(ctx, view)); !passed {
			return false, err
		}
	}
	ready := lo.CountBy(l.in(reserving), func(n *node) bool { return n.hasRoom })
	if ready == 0 || b.readySince.IsZero() {
		b.readySince = time.Now()
	}
	full := ready >= min(l.run.Plan.Settings.Pace.BatchNodes, len(l.in(reserving)))
	if l.halted() || !full && time.Since(b.readySince) < min(batchFillsWithin, l.run.Patience()) {
		return false, nil
	}
	b.readySince = time.Time{}
	return true, nil
}

// cleared returns those of the called nodes that have passed their batch's gates, and their own.
func (l *loop) cleared(ctx context.Context, view *cluster.View) ([]*node, error) {
	b, called := l.brakes, l.called()
	if b == nil || len(called) == 0 {
		return called, nil
	}
	names := lo.Map(called, func(n *node, _ int) string { return n.Name })
	if l.run.InStep() && !b.inBatch {
		pods := lo.FlatMap(called, func(n *node, _ int) []*corev1.Pod { return n.movable(view) })
		if b.beforeBatch == nil {
			b.beforeBatch = l.run.Check(gate.BeforeBatch, names, workloadsOf(view, pods))
		}
		if passed, err := b.wait(l.run.Poll(ctx, b.beforeBatch, true)); !passed {
			return nil, err
		}
		if err := l.run.BeginBatch(ctx, view, names, workloadsOf(view, pods), pods); err != nil {
			return nil, err
		}
		b.inBatch = true
	}
	if err := l.run.BeginNodes(ctx, names); err != nil {
		return nil, err
	}
	var cleared []*node
	for _, n := range called {
		if !n.passed && n.gates == nil {
			b.ran[n.Name] = workloadsOf(view, view.PodsToMove(n.Name))
			n.gates = l.run.Check(gate.BeforeNode, []string{n.Name}, b.ran[n.Name])
		}
		if !n.passed {
			var err error
			if n.passed, err = b.wait(l.run.Poll(ctx, n.gates, true)); err != nil {
				return nil, err
			}
		}
		if n.passed {
			cleared = append(cleared, n)
		}
	}
	if len(cleared) == 0 || len(l.run.Gates.Holds()) > 0 {
		return nil, nil
	}
	l.run.Moves()
	return cleared, nil
}

func workloadsOf(view *cluster.View, pods []*corev1.Pod) []string {
	names := lo.Uniq(lo.Map(pods, func(pod *corev1.Pod, _ int) string { return view.Workloads.Of(pod).Ref.String() }))
	slices.Sort(names)
	return names
}

// dropChecks lets go of the gates that are being asked about the node.
func (n *node) dropChecks() {
	n.gates.Drop()
	if n.gates = nil; n.canary != nil {
		n.canary.gates.Drop()
		n.canary.gates = nil
	}
}
