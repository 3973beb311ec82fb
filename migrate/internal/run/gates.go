package run

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/gate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
)

// ErrWindowClosed ends a phase that has nothing in flight, and may start nothing. It is applied again when a window opens.
var ErrWindowClosed = errors.New("no window is open")

// UseGates has the run ask the gates, and keep to the windows.
func (r *Run) UseGates(set gate.Set) {
	r.Gates = gate.Keeper{Set: set, HoldsFor: r.Timeout, Heard: func(g gate.Gate, answer gate.Answer) {
		r.Answered(AnswerOf(g.Name, answer))
		if _, holds := r.Gates.Holds()[g.Name]; !holds && slices.Contains(r.holding, g.Name) {
			r.holding = lo.Without(r.holding, g.Name)
			r.Resumes(AnswerOf(g.Name, answer))
		}
	}}
}

// AnswerOf returns a gate's answer as events have it.
func AnswerOf(name string, answer gate.Answer) Answer {
	return Answer{Gate: name, Verdict: string(answer.Verdict), Value: answer.Value, Reason: answer.Reason}
}

// Check returns the check of the gates at a moment. In a rollback it has none.
func (r *Run) Check(moment gate.Moment, nodes, workloads []string) *gate.Check {
	keeper := lo.Ternary(r.Backward, &gate.Keeper{}, &r.Gates)
	return keeper.Open(gate.Occasion{Moment: moment, Cluster: r.Plan.Cluster.Name, Phase: r.Phase, Nodes: nodes, Workloads: workloads})
}

// Poll polls the check, and returns the gates that it waits for. They have deadlines of their own.
func (r *Run) Poll(ctx context.Context, check *gate.Check, due bool) ([]Obstacle, error) {
	waits, err := check.Poll(ctx, due)
	if err != nil {
		return nil, err
	}
	return lo.Map(waits, func(wait gate.Wait, _ int) Obstacle {
		if wait.Holding == nil {
			return Obstacle{What: "gate " + wait.Gate + " has yet to answer", Planned: true}
		}
		return Obstacle{What: "gate " + wait.Gate + " holds: " + wait.Holding.Summary(), Planned: true}
	}), r.noteHolds(ctx)
}

// noteHolds tells the operator, and the journal, of what has changed among the holds.
func (r *Run) noteHolds(ctx context.Context) error {
	holds := r.Gates.Holds()
	for _, name := range slices.Sorted(maps.Keys(holds)) {
		if !slices.Contains(r.holding, name) {
			r.holding = append(r.holding, name)
			r.Holds(AnswerOf(name, holds[name]))
		}
	}
	values := lo.MapValues(holds, func(answer gate.Answer, _ string) string { return cmp.Or(answer.Value, string(answer.Verdict)) })
	if noted := r.Journal.Gates; noted == nil || maps.Equal(noted.Holds, values) {
		return nil
	}
	return r.Journal.Update(ctx, func(h *journal.Header) { h.Gates.Holds = values })
}

// Pass waits until the gates of a moment have passed. Before a change, a hold that outlasts the window gives ErrWindowClosed.
func (r *Run) Pass(ctx context.Context, moment gate.Moment, nodes, workloads []string) error {
	if len(r.Gates.Gates) == 0 {
		return nil
	}
	check := r.Check(moment, nodes, workloads)
	defer check.Drop()
	return r.Follow(ctx, "the "+string(moment)+" gates", func(*cluster.View) ([]Obstacle, error) {
		obstacles, err := r.Poll(ctx, check, true)
		if err == nil && check.Holds() && (moment == gate.BeforePhase || moment == gate.BeforeBatch) && r.Gates.Closed() {
			return nil, ErrWindowClosed
		}
		return obstacles, err
	})
}

// BeginNodes records that the nodes are owed their after-node gates, whichever run finishes them.
func (r *Run) BeginNodes(ctx context.Context, nodes []string) error {
	if !r.Gates.AsksAt(gate.AfterNode) || lo.Every(r.Journal.Gates.AfterNodes, nodes) {
		return nil
	}
	return r.Journal.Update(ctx, func(h *journal.Header) { h.Gates.AfterNodes = lo.Union(h.Gates.AfterNodes, nodes) })
}

// EmptiedNodes returns the nodes that are owed their after-node gates, and are empty or gone.
func (r *Run) EmptiedNodes(view *cluster.View) []string {
	return lo.Filter(lo.FromPtr(r.Journal.Gates).AfterNodes, func(name string, _ int) bool { return len(view.PodsToMove(name)) == 0 })
}

// FinishNode records that the node has passed its after-node gates.
func (r *Run) FinishNode(ctx context.Context, name string) error {
	return r.Journal.Update(ctx, func(h *journal.Header) { h.Gates.AfterNodes = lo.Without(h.Gates.AfterNodes, name) })
}
