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
)

// A migration has to empty every node. A tuning leaves those that it cannot, and says why.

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
