package run

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/gate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// lastBatch is what has to pass between the phase's last batch and its next.
type lastBatch struct {
	journal.Batch
	// health is how many ready pods its units had before it.
	health cluster.Health
	// unsoaked is set from when it moves pods until they have soaked.
	unsoaked bool
	// unwatched is set from when it begins until the gates have watched it for the whole soak time.
	unwatched   bool
	after, soak *gate.Check
	soakBegan   time.Time
}

// StartBatches prepares for a phase's batches. If the phase was cut short, that may have been in a soak, which is then made again.
func (r *Run) StartBatches(cutShort bool) {
	r.Resumed = cutShort
	r.batch = lastBatch{unsoaked: cutShort, unwatched: cutShort && (r.Phase == plan.Drain || r.Phase == plan.Finalize || r.Phase == planfile.Tune)}
}

// Moves notes that nodes or workloads, having passed their gates, are about to move.
func (r *Run) Moves() {
	r.Gates.Moved()
	r.batch.unwatched = true
}

// Watched notes that the gates have watched all that has moved, for the whole soak time.
func (r *Run) Watched() { r.batch.unwatched = false }

func (r *Run) batchSoak() time.Duration { return lo.FromPtr(r.Plan.Settings.Pace.BatchSoak).Duration }

// InStep reports whether something comes between two batches, so that they cannot overlap.
func (r *Run) InStep() bool {
	return r.batchSoak() > 0 || r.Gates.AsksAt(gate.BeforeBatch, gate.AfterBatch)
}

// BeginBatch notes a batch that is about to move the pods.
func (r *Run) BeginBatch(ctx context.Context, view *cluster.View, nodes, workloads []string, pods []*corev1.Pod) error {
	r.batch = lastBatch{Batch: journal.Batch{Nodes: nodes, Workloads: workloads}, health: cluster.Health{}, unsoaked: len(pods) > 0}
	for _, pod := range pods {
		if w := view.Workloads.Of(pod); w.Replaced() && w.MoveOf(pod) != workload.Wait {
			r.batch.health[w.UnitOf(pod).Ref] = w.UnitOf(pod).Ready()
		}
	}
	if !r.Gates.AsksAt(gate.AfterBatch) {
		return nil
	}
	return r.Journal.Update(ctx, func(h *journal.Header) {
		cut := lo.FromPtr(h.Gates.AfterBatch)
		h.Gates.AfterBatch = &journal.Batch{Nodes: lo.Union(cut.Nodes, nodes), Workloads: lo.Union(cut.Workloads, workloads)}
	})
}

// EndBatch asks the gates that come after a batch whose pods have moved. Call it until there is no obstacle.
func (r *Run) EndBatch(ctx context.Context) ([]Obstacle, error) {
	owed := lo.FromPtr(r.Journal.Gates).AfterBatch
	if owed == nil {
		return nil, nil
	}
	if r.batch.after == nil {
		r.batch.after = r.Check(gate.AfterBatch, owed.Nodes, owed.Workloads)
		if err := r.Journal.Update(ctx, func(h *journal.Header) { h.Gates.AfterBatch.Done = true }); err != nil {
			return nil, err
		}
	}
	if obstacles, err := r.Poll(ctx, r.batch.after, true); err != nil || len(obstacles) > 0 {
		return obstacles, err
	}
	r.batch.after = nil
	return nil, r.Journal.Update(ctx, func(h *journal.Header) { h.Gates.AfterBatch = nil })
}

// Soaking reports whether SoakBatch has begun, and has yet to end.
func (r *Run) Soaking() bool { return r.batch.soak != nil }

// OwesSoak reports whether the last batch has to soak before another may move.
func (r *Run) OwesSoak() bool { return r.batch.unsoaked && r.batchSoak() > 0 }

// SoakBatch lets the last batch soak while the gates watch. At the end its workloads have to be as healthy as they were.
// Call it before the next batch, until there is no obstacle.
func (r *Run) SoakBatch(ctx context.Context, view *cluster.View) ([]Obstacle, error) {
	b, length := &r.batch, r.batchSoak()
	if !r.OwesSoak() {
		return nil, nil
	}
	if b.soak == nil {
		b.soak, b.soakBegan = r.Soak(b.Nodes, b.Workloads), time.Now()
	}
	if b.soak.Holds() {
		b.soakBegan = time.Now()
	}
	obstacles := []Obstacle{{What: "the last batch soaks for " + length.String(), Until: b.soakBegan.Add(length), Planned: true}}
	if time.Since(b.soakBegan) >= length {
		obstacles = b.shortfalls(view)
	}
	held, err := r.Poll(ctx, b.soak, len(obstacles) == 0)
	if obstacles = append(held, obstacles...); err == nil && len(obstacles) == 0 {
		b.soak, b.unsoaked = nil, false
		b.unwatched = b.unwatched && length < r.Plan.Settings.Pace.Soak.Duration
	}
	return obstacles, err
}

// WatchLastBatch has the gates of a soak watch a batch that no other follows, since a signal lags behind the harm.
// It is for the end of a phase or of a window. A hold that outlasts the window gives ErrWindowClosed.
func (r *Run) WatchLastBatch(ctx context.Context) error {
	if !r.batch.unwatched || !r.Gates.AsksAt(gate.Soak) {
		return nil
	}
	length := max(r.Plan.Settings.Pace.Soak.Duration, r.batchSoak())
	check, end := r.Soak(r.batch.Nodes, r.batch.Workloads), time.Now().Add(length)
	defer check.Drop()
	err := r.Await(ctx, "the gates", func(*cluster.View) (obstacles []Obstacle, err error) {
		if check.Holds() {
			end = time.Now().Add(length)
		}
		if time.Now().Before(end) {
			obstacles = []Obstacle{{What: "they watch the last batch for " + length.String(), Until: end, Planned: true}}
		}
		held, err := r.Poll(ctx, check, len(obstacles) == 0)
		if err == nil && check.Holds() && !check.Counting() && r.Gates.Closed() {
			return nil, ErrWindowClosed
		}
		return append(held, obstacles...), err
	})
	r.Watched()
	return err
}

func (b *lastBatch) shortfalls(view *cluster.View) (obstacles []Obstacle) {
	for _, ref := range slices.SortedFunc(maps.Keys(b.health), workload.Ref.Compare) {
		if u := view.Workloads.Unit(ref); u != nil && u.Ready() < min(b.health[ref], u.Wanted) {
			obstacles = append(obstacles, Short(view.WorkloadOf(u), u, u.Ready(), min(b.health[ref], u.Wanted)))
		}
	}
	return obstacles
}

// Soak returns the check of the gates that watch pods which have moved.
func (r *Run) Soak(nodes, workloads []string) *gate.Check {
	// An earlier run may have moved them.
	r.Gates.Moved()
	return r.Check(gate.Soak, nodes, workloads)
}

// AwaitBatchEnd is EndBatch for a caller with nothing else to do.
func (r *Run) AwaitBatchEnd(ctx context.Context) error {
	if lo.FromPtr(r.Journal.Gates).AfterBatch == nil {
		return nil
	}
	return r.Follow(ctx, "the after-batch gates", func(*cluster.View) ([]Obstacle, error) { return r.EndBatch(ctx) })
}
