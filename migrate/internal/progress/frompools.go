package progress

import (
	"slices"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// Saved returns the round as far as the pools show it, for files, which hold no journal.
func Saved(p *plan.Plan, pools []*karpv1.NodePool) (*Round, *journal.Journal) {
	pools = lo.Filter(pools, func(pool *karpv1.NodePool, _ int) bool { return cluster.IsOurs(pool) })
	finalized, underWay := lo.FilterReject(pools, isFinalized)
	j := journal.Empty()
	for _, round := range []journal.Round{shownBy(p, finalized), shownBy(p, underWay)} {
		if len(round.Phases) > 0 {
			j.Rounds = append(j.Rounds, round)
		}
	}
	return Of(j, p), j
}

// Recall reports whether a plan has applied any of the pools, though the journal is empty. Those that
// have reached finalize go into it as a round that is over, so that no phase takes them for new.
func Recall(j *journal.Journal, p *plan.Plan, pools []*karpv1.NodePool) bool {
	applied := lo.Filter(pools, func(pool *karpv1.NodePool, _ int) bool {
		_, remembers := plan.LastApplied(pool)
		moved := slices.ContainsFunc(p.Groups, func(group plan.Group) bool { return group.Moved && slices.Contains(group.Pools, pool.Name) })
		return cluster.IsOurs(pool) && (remembers || moved)
	})
	finalized := lo.Filter(applied, isFinalized)
	var records []journal.Record
	for _, pool := range finalized {
		for _, subject := range []string{"NodePool/" + pool.Name, "EC2NodeClass/" + lo.FromPtr(pool.Spec.Template.Spec.NodeClassRef).Name} {
			records = append(records, journal.Record{Kind: journal.ObjectRecord, Subject: subject, Phase: plan.Coexist})
		}
	}
	if len(finalized) > 0 {
		round := shownBy(p, finalized)
		// Their groups may all be retired.
		finish(&round, p, plan.Finalize, finalized[0])
		j.Recall(round, records)
	}
	return len(applied) > 0
}

func isFinalized(pool *karpv1.NodePool, _ int) bool { return plan.PhaseOf(pool) == plan.Finalize }

// shownBy returns a round in which each group has finished the phase that gave its pool its form, and those before.
func shownBy(p *plan.Plan, pools []*karpv1.NodePool) (round journal.Round) {
	for _, group := range p.Groups {
		pool, found := lo.Find(pools, func(pool *karpv1.NodePool) bool { return slices.Contains(group.Pools, pool.Name) })
		if !found {
			continue
		}
		for _, phase := range p.Phases[:p.PhaseIndex(plan.PhaseOf(pool))+1] {
			if !IsShift(phase.Name) {
				finished := finish(&round, p, phase.Name, pool)
				finished.Groups = append(finished.Groups, group.Name)
			}
		}
	}
	return round
}

// finish marks the phase as finished when the pool was made, which is the only time that is known.
func finish(round *journal.Round, p *plan.Plan, name string, pool *karpv1.NodePool) *journal.Phase {
	phase := entry(round, p, name)
	phase.Finished = lo.Latest(pool.CreationTimestamp.UTC(), time.Unix(0, 0).UTC())
	return phase
}
