package move

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

const (
	// A cluster that keeps changing always has a further move, so a run makes so many batches for each node at most.
	batchesPerNode = 2
	// batchWeight outweighs all other obstacles, so that each batch counts as progress.
	batchWeight = 1 << 30
	// choosesEvery spaces the searches while there is nothing to do but wait.
	choosesEvery = time.Minute
)

// Chooser says which nodes are worth replacing.
type Chooser interface {
	// Includes reports whether the node is one that it may choose.
	Includes(*corev1.Node) bool
	// Barred returns what keeps a batch from beginning now, and ends by itself.
	Barred() []run.Obstacle
	Next(context.Context, *cluster.View, plan.BatchProgress) (plan.Batch, error)
}

// replacing is the state of a drain that chooses its own nodes. None of it is stored: a node is cordoned, or it is not.
type replacing struct {
	chooser Chooser
	// chosen is when each node was handed to the drain; stuck, since when something other than running work has blocked it.
	chosen, stuck map[string]time.Time
	// first holds the nodes that ran when it began.
	first sets.Set[string]
	// kept holds those that it has given up.
	kept sets.Set[string]

	// coming is the batch whose room is being made.
	coming *batch
	setbacks
	batchesLeft int
	// searched is when a search last began no batch, and found whether it had one. leaving is how many nodes were on their way out then.
	searched time.Time
	found    bool
	leaving  int
	// holds are, by node, all that keeps the run from a further batch, and heldSince is since when that is so.
	holds     map[string]run.Obstacle
	heldSince time.Time
}

// Replace drains nodes into spare room and onto cheaper ones, a batch at a time, until the chooser has no more.
// It finishes those that an earlier run began. fleetOf returns the fleet of the nodes that pass a test.
func Replace(ctx context.Context, r *run.Run, name string, chooser Chooser, fleetOf func(func(*corev1.Node) bool) Fleet) error {
	view, err := r.Cluster.View(ctx)
	if err != nil {
		return err
	}
	p := &replacing{chooser: chooser, chosen: map[string]time.Time{}, stuck: map[string]time.Time{}, first: sets.New[string](), kept: sets.New[string]()}
	for _, node := range view.NodesWhere(chooser.Includes) {
		if p.first.Insert(node.Name); cluster.IsCordoned(node) && hasBegun(view, node) {
			p.chosen[node.Name] = time.Now()
		}
	}
	p.batchesLeft = batchesPerNode * (p.first.Len() + 1)
	if err := reopen(ctx, r, chooser); err != nil {
		return err
	}
	l := newLoop(r, fleetOf(func(node *corev1.Node) bool { return lo.HasKey(p.chosen, node.Name) }))
	l.replacing = p
	switch err = l.drain(ctx, name); {
	// A resumed run goes on, or a type that cannot be had would bar the way to calm for good.
	case err == nil && len(p.sinceLaunch) > 0 && !p.hasLaunched && !r.Resumed:
		return p.noLaunches()
	case err == nil:
		return nil
	}
	// Also after Ctrl-C. If this fails, the next run or a rollback does it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	_ = reopen(ctx, r, chooser)
	return err
}

// hasBegun reports whether the node has lost a pod or is about to, or has none left.
func hasBegun(view *cluster.View, node *corev1.Node) bool {
	return node.DeletionTimestamp != nil || len(view.NotedOn(node)) > 0 || len(view.PodsToMove(node.Name)) == 0
}

// reopen uncordons the nodes whose drain has not begun. Their room goes with the run.
func reopen(ctx context.Context, r *run.Run, chooser Chooser) error {
	view, err := r.Cluster.View(ctx)
	if err != nil {
		return err
	}
	return r.Cluster.Uncordon(ctx, view.NodesWhere(func(node *corev1.Node) bool {
		return chooser.Includes(node) && cluster.IsCordoned(node) && !hasBegun(view, node)
	}))
}

// replaceNext brings the next batch a step on, once the pods of the last have moved. It returns no obstacle when there is none to come.
func (l *loop) replaceNext(ctx context.Context, view *cluster.View) (obstacles []run.Obstacle, err error) {
	p := l.replacing
	if p == nil {
		return nil, nil
	}
	if err := l.keepBlocked(ctx, view); err != nil {
		return nil, err
	}
	moving := len(l.rolling) > 0 || l.room.Awaits(view) || slices.ContainsFunc(l.nodes, func(n *node) bool {
		return n.state == reserving || n.state == evicting || n.state == queued && (len(n.blockers) == 0 || len(n.movable(view)) > 0)
	})
	switch {
	case p.coming != nil:
		obstacles, err = l.makeRoom(ctx, view)
	case moving:
	default:
		var more bool
		if obstacles, more, err = l.choose(ctx, view); !more {
			return nil, err
		}
	}
	return append(obstacles, run.Obstacle{What: "further nodes may be replaced", Weight: batchWeight * (1 + p.batchesLeft)}), err
}

// choose begins the next batch, and reports whether there is one or may yet be.
func (l *loop) choose(ctx context.Context, view *cluster.View) (_ []run.Obstacle, more bool, _ error) {
	p := l.replacing
	barred := p.chooser.Barred()
	// A batch that was chosen before a soak would be stale after it, or fall into quiet hours.
	mayBegin := len(barred) == 0 && !l.halted() && !l.run.OwesSoak()
	if time.Since(p.searched) >= choosesEvery || len(l.nodes) != p.leaving || p.found && mayBegin {
		next, err := l.search(ctx, view)
		if err != nil {
			return nil, false, err
		}
		if p.found = len(next.Nodes) > 0; p.found && p.batchesLeft == 0 {
			l.run.WarnOnce("the pods keep changing, so the rest of the saving is left to Karpenter")
			p.found = false
		}
		if p.found && mayBegin {
			p.batchesLeft, p.searched, p.found = p.batchesLeft-1, time.Time{}, false
			return nil, true, l.beginBatch(ctx, view, next)
		}
		p.searched, p.leaving = time.Now(), len(l.nodes)
	}
	waits := slices.Concat(lo.Ternary(p.found, barred, nil), l.awaitHolds())
	// That wait has its own end, in keepBlocked.
	if len(l.nodes) > 0 && len(l.nodes) == len(l.in(queued)) {
		waits = append(waits, run.Obstacle{What: "pods cannot go yet from " + wording.Count(len(l.nodes), "node"), Planned: true})
	}
	return waits, p.found || len(l.nodes)+len(waits) > 0, nil
}
