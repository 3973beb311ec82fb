package move

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// No pod of a batch moves until each has room on the very node that the chooser meant, and so until the saving is certain.
// If the room does not come, the batch is called off. A node that was launched for it is spare room to the next search.

const (
	// placedWithin outlasts the usual grace period, since the chooser counts on the room of pods that are shutting down.
	placedWithin = 45 * time.Second
	// A node is kept once its pods have twice found their room taken. The run stops when three batches in a row get no new node, or all do.
	refusalsAtMost, failedLaunchesAtMost = 2, 3
)

// batch is one whose room is being made: first its launches, and then a placeholder for each pod.
type batch struct {
	plan.Batch
	launched bool
	// since is when the launches began, and then when fewer pods than ever lacked room: unplaced of them.
	since    time.Time
	unplaced int
}

// setbacks are the batches that were called off.
type setbacks struct {
	failed []plan.Launch
	// sinceLaunch says why each batch got no new node, since the last that did. hasLaunched is set if there was one.
	sinceLaunch []run.Obstacle
	hasLaunched bool
	// refusals has a node's name for each time that one of its pods got no room.
	refusals []string
}

func (s setbacks) noLaunches() error {
	return &run.Blocked{Summary: "the new nodes do not come", Obstacles: s.sinceLaunch}
}

func (b *batch) nodes(view *cluster.View) []*corev1.Node {
	return lo.Compact(lo.Map(b.Nodes, func(name string, _ int) *corev1.Node { return view.Node(name) }))
}

func (l *loop) beginBatch(ctx context.Context, view *cluster.View, next plan.Batch) error {
	b := &batch{Batch: next, since: time.Now(), unplaced: math.MaxInt}
	l.replacing.coming = b
	types := lo.Map(b.Launches, func(launch plan.Launch, _ int) string { return launch.Types[0] })
	counted := lo.Map(lo.Uniq(types), func(name string, _ int) string { return fmt.Sprint(lo.Count(types, name), " ", name) })
	l.run.Say("replacing %s with %s, to save $%.2f/h of the $%.2f/h that is left: %s", wording.Count(len(b.Nodes), "node"),
		lo.CoalesceOrEmpty(wording.List(counted), "spare room"), b.SavingUSD, b.LeftUSD, wording.List(b.Nodes))
	if err := l.run.Cluster.Cordon(ctx, b.nodes(view)); err != nil {
		return err
	}
	return l.room.PrepareLaunches(ctx, view, b.Launches)
}

// makeRoom hands the coming batch to the drain once it has its room.
func (l *loop) makeRoom(ctx context.Context, view *cluster.View) (obstacles []run.Obstacle, err error) {
	p, b := l.replacing, l.replacing.coming
	switch {
	case l.brakes.closed:
		return nil, l.callOff(ctx, view)
	case !b.launched:
		return l.launch(ctx, view)
	}
	refused := map[string]run.Obstacle{}
	for _, live := range b.nodes(view) {
		n := &node{Node: live}
		l.inspect(view, n)
		// Work that is cut short gets room too, for the work that follows it.
		for _, need := range needsOf(view, slices.DeleteFunc(n.movable(view), l.evictor.Evicted)) {
			// A pod that has come since the search gets its room as in any drain.
			if need.On = view.Node(b.Hosts[need.Pod.UID]); !lo.HasKey(b.Hosts, need.Pod.UID) {
				continue
			}
			waits := []run.Obstacle{{What: "node " + b.Hosts[need.Pod.UID] + " has no room for pod " + cluster.PodName(need.Pod)}}
			if need.On != nil {
				unplaced, err := l.room.Reserve(ctx, view, need)
				if err != nil {
					return nil, err
				}
				waits = waits[:len(unplaced)]
			}
			if len(waits) > 0 {
				obstacles, refused[n.Name] = append(obstacles, waits...), waits[0]
			}
		}
	}
	if len(obstacles) == 0 {
		for _, name := range b.Nodes {
			p.chosen[name] = time.Now()
		}
		p.coming = nil
		return nil, nil
	}
	if len(obstacles) < b.unplaced {
		b.since, b.unplaced = time.Now(), len(obstacles)
	}
	if time.Since(b.since) < min(placedWithin, l.run.Timeout/2) {
		return obstacles, nil
	}
	l.run.Say("that batch is called off, since %s", obstacles[0].What)
	for _, name := range lo.Intersect(b.Nodes, lo.Keys(refused)) {
		if p.refusals = append(p.refusals, name); lo.Count(p.refusals, name) >= refusalsAtMost {
			l.keep(name, refused[name])
		}
	}
	return nil, l.callOff(ctx, view)
}

func (l *loop) launch(ctx context.Context, view *cluster.View) (obstacles []run.Obstacle, _ error) {
	p, b := l.replacing, l.replacing.coming
	var late []plan.Launch
	for i, launch := range b.Launches {
		node, waits, err := l.room.Launch(ctx, view, i, launch)
		if err != nil {
			return nil, err
		}
		if node == nil {
			obstacles, late = append(obstacles, waits...), append(late, launch)
			continue
		}
		for _, pod := range launch.Pods {
			b.Hosts[pod.UID] = node.Name
		}
	}
	switch {
	case len(late) == 0:
		if b.launched = true; len(b.Launches) > 0 {
			p.sinceLaunch, p.hasLaunched = nil, true
		}
		return nil, l.room.EndLaunches(ctx, b.Launches)
	case time.Since(b.since) < l.run.Timeout-l.run.Patience():
		return obstacles, nil
	}
	why := run.Obstacle{What: obstacles[0].What + ". " + obstacles[0].Detail(ctx), Fix: obstacles[0].Fix}
	if p.failed, p.sinceLaunch = append(p.failed, late...), append(p.sinceLaunch, why); len(p.sinceLaunch) == failedLaunchesAtMost {
		return nil, p.noLaunches()
	}
	l.run.Warn("that batch is called off, since %s", why.What)
	return nil, l.callOff(ctx, view)
}

func (l *loop) callOff(ctx context.Context, view *cluster.View) error {
	b := l.replacing.coming
	l.replacing.coming = nil
	if err := l.room.EndLaunches(ctx, b.Launches); err != nil {
		return err
	}
	for _, name := range b.Nodes {
		if err := l.room.Cancel(ctx, needsOf(view, view.PodsToMove(name))...); err != nil {
			return err
		}
	}
	return l.run.Cluster.Uncordon(ctx, b.nodes(view))
}
