package progress

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

// Begin records that the phase has begun.
func (r *Round) Begin(ctx context.Context, name string) error {
	return r.journal.Update(ctx, func(h *journal.Header) {
		if h.Stopped = ""; !r.Begun() {
			h.Rounds = append(h.Rounds, journal.Round{Strategy: string(r.plan.Settings.Strategy)})
		}
		own := &h.Rounds[r.journal.Round]
		if !r.Earlier() {
			own.Plans = lo.Union(own.Plans, lo.Compact([]string{r.plan.Digest}))
		}
		if !r.Finalized() {
			// A group that the plan no longer moves starts afresh if it comes back.
			for i, phase := range own.Phases {
				own.Phases[i].Groups = lo.Filter(phase.Groups, func(group string, _ int) bool { return r.Moves(group) || r.Reached(group, plan.Cutover) })
			}
		}
		for index, groups := range r.concerned(name) {
			phase := r.entry(&h.Rounds[index], name)
			if !lo.Every(phase.Groups, groups) {
				phase.Groups, phase.Finished = lo.Union(phase.Groups, groups), time.Time{}
			}
			phase.Started, phase.Again = now(), !phase.Finished.IsZero()
		}
	})
}

// Finish records that the phase has ended.
func (r *Round) Finish(ctx context.Context, name string) error {
	return r.journal.Update(ctx, func(h *journal.Header) {
		for index := range r.concerned(name) {
			phase := r.entry(&h.Rounds[index], name)
			phase.Finished, phase.Again = now(), false
		}
	})
}

// entry returns the round's record of the phase. A new one goes before the phases that the plan has after it.
func (r *Round) entry(round *journal.Round, name string) *journal.Phase {
	if i := slices.IndexFunc(round.Phases, func(phase journal.Phase) bool { return phase.Name == name }); i >= 0 {
		return &round.Phases[i]
	}
	i := slices.IndexFunc(round.Phases, func(phase journal.Phase) bool { return r.plan.PhaseIndex(phase.Name) > r.plan.PhaseIndex(name) })
	if i < 0 {
		i = len(round.Phases)
	}
	round.Phases = slices.Insert(round.Phases, i, journal.Phase{Name: name})
	return &round.Phases[i]
}

// Saved returns the round as far as its pools show it, for files that hold no journal.
// reached names, for each group that has pools, the last phase that gave them a form.
func Saved(p *plan.Plan, reached map[string]string) (*Round, *journal.Journal) {
	j := journal.Empty()
	var earlier, latest journal.Round
	underWay := lo.SomeBy(p.Groups, func(group plan.Group) bool { return len(group.Pools) > 0 && reached[group.Name] != plan.Finalize })
	r := &Round{plan: p, journal: j}
	for _, group := range p.Groups {
		round := lo.Ternary(underWay && reached[group.Name] == plan.Finalize, &earlier, &latest)
		for _, phase := range p.Phases[:p.PhaseIndex(reached[group.Name])+1] {
			if !IsShift(phase.Name) {
				entry := r.entry(round, phase.Name)
				entry.Groups, entry.Finished = append(entry.Groups, group.Name), now()
			}
		}
	}
	j.Rounds = lo.Filter([]journal.Round{earlier, latest}, func(round journal.Round, _ int) bool { return len(round.Phases) > 0 })
	return Of(j, p), j
}
