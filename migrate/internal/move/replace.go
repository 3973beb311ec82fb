package move

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/evict"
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
	case err == nil && len(p.sinceLaunch) > 0 && !p.hasLaunched:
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

// search returns the next batch. Where the run would end instead, it notes the holds without which there would be one.
func (l *loop) search(ctx context.Context, view *cluster.View) (plan.Batch, error) {
	p := l.replacing
	progress, holds := l.progress(view)
	unheld := progress
	progress.Held = progress.Held.Union(sets.KeySet(holds))
	next, err := p.chooser.Next(ctx, view, progress)
	if len(next.Nodes) > 0 {
		p.heldSince = time.Time{}
	}
	if p.holds = nil; err != nil || len(next.Nodes)+len(l.nodes) > 0 || len(holds) == 0 {
		return next, err
	}
	wished, err := p.chooser.Next(ctx, view, unheld)
	p.holds, p.heldSince = lo.PickByKeys(holds, wished.Nodes), cmp.Or(p.heldSince, time.Now())
	return next, err
}

// awaitHolds waits a while, since a release or an illness may pass. Then it names them.
func (l *loop) awaitHolds() (waits []run.Obstacle) {
	p := l.replacing
	for _, name := range slices.Sorted(maps.Keys(p.holds)) {
		if why := p.holds[name].What; time.Since(p.heldSince) < l.run.Timeout/2 {
			waits = append(waits, run.Obstacle{What: "node " + name + " cannot go yet, since " + why, Planned: true})
		} else {
			l.run.WarnOnce("node %s is left alone, since %s", name, why)
		}
	}
	return waits
}

// progress tells the chooser which nodes are going, and which stay. It returns apart what keeps others from being emptied now.
func (l *loop) progress(view *cluster.View) (_ plan.BatchProgress, holds map[string]run.Obstacle) {
	p, holds := l.replacing, map[string]run.Obstacle{}
	progress := plan.BatchProgress{Leaving: sets.New[string](), Held: p.kept.Clone(), Failed: p.failed}
	for _, live := range view.Nodes {
		if lo.HasKey(p.chosen, live.Name) || live.DeletionTimestamp != nil {
			progress.Leaving.Insert(live.Name)
			continue
		}
		if !p.chooser.Includes(live) {
			continue
		}
		n := &node{Node: live}
		l.inspect(view, n)
		switch causes := slices.Concat(l.otherThanWork(view, n), l.slowShutdowns(view, n)); {
		case len(causes) > 0:
			holds[live.Name] = causes[0]
		// The work that follows lands on the new nodes, and is not waited for in its turn.
		case !cluster.IsReady(live), len(n.blockers) > 0 && !p.first.Has(live.Name):
			progress.Held.Insert(live.Name)
		}
	}
	return progress, holds
}

// slowShutdowns returns the node's pods that may take long to stop, or are long overdue. All later batches would wait for them.
func (l *loop) slowShutdowns(view *cluster.View, n *node) []run.Obstacle {
	return lo.FilterMap(view.PodsToMove(n.Name), func(pod *corev1.Pod, _ int) (run.Obstacle, bool) {
		return evict.ShuttingDown(view, pod), pod.DeletionTimestamp != nil && time.Until(pod.DeletionTimestamp.Time).Abs() > l.run.Patience()
	})
}

// otherThanWork returns the node's blockers that are neither running work nor a wait that the user has asked for.
func (l *loop) otherThanWork(view *cluster.View, n *node) []run.Obstacle {
	if n.needsConsent {
		return n.blockers
	}
	return lo.FilterMap(view.PodsToMove(n.Name), func(pod *corev1.Pod, _ int) (run.Obstacle, bool) {
		if !n.blocked[pod.UID] || l.waitsFor(view.Workloads.Of(pod), pod) {
			return run.Obstacle{}, false
		}
		obstacle, blocked := l.blocker(view, pod)
		return obstacle, blocked && !obstacle.Planned
	})
}

// keepBlocked gives up the nodes that stay blocked, or whose work does not end. No saving is worth a stop.
func (l *loop) keepBlocked(ctx context.Context, view *cluster.View) error {
	p, was := l.replacing, l.replacing.stuck
	p.stuck = map[string]time.Time{}
	for _, n := range l.in(queued) {
		l.inspect(view, n)
		causes := l.otherThanWork(view, n)
		if len(causes) > 0 {
			p.stuck[n.Name] = lo.ValueOr(was, n.Name, time.Now())
		}
		switch work := lo.Filter(n.blockers, func(o run.Obstacle, _ int) bool { return o.Patience > 0 }); {
		case len(causes) > 0 && time.Since(p.stuck[n.Name]) > l.run.Patience():
		case len(work) > 0 && time.Since(p.chosen[n.Name]) > l.run.Plan.Settings.Pace.JobTimeout.Duration:
			causes = work
		default:
			continue
		}
		delete(p.chosen, n.Name)
		l.keep(n.Name, causes[0])
		if err := l.requeue(ctx, view, n); err != nil {
			return err
		}
		if err := l.run.Cluster.Uncordon(ctx, []*corev1.Node{n.Node}); err != nil {
			return err
		}
		// A before-node hook may have done something that the user has to take back.
		if slices.Contains(lo.FromPtr(l.run.Journal.Gates).AfterNodes, n.Name) {
			l.run.Warn("the after-node gates are not asked for %s, since it stays", n.Name)
			if err := l.run.FinishNode(ctx, n.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loop) keep(name string, why run.Obstacle) {
	l.replacing.kept.Insert(name)
	l.run.Warn("node %s is kept, since %s", name, why.What)
}
