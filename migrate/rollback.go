package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/evict"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/progress"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const rollbackPhase = "rollback"

// ProposeRollback returns what Rollback would do. It has no steps if there is nothing to undo.
// It goes by the journal alone; DryRunRollback looks at the cluster too.
func (m *Migration) ProposeRollback(to string) (Proposal, error) {
	proposal := Proposal{Phase: rollbackPhase, Summary: "Undo the whole migration."}
	round := m.run.Round
	switch {
	case to != "":
		proposal.Summary = "Undo everything after " + to + "."
	case len(m.run.Journal.Rounds) > 1:
		proposal.Summary = "Undo " + round.DescribeLatest() + ". Earlier rounds stay."
	case m.run.Plan.Tuning != nil:
		proposal.Summary = "Undo the tuning."
	}
	if err := m.canRollBack(to); err != nil {
		return proposal, err
	}
	if m.run.Plan.Tuning != nil {
		proposal.Steps = lo.Ternary(round.Beyond(round.Target(to)), []string{"Restore the pools' settings."}, nil)
		return proposal, nil
	}
	if !round.Beyond(round.Target(to)) && m.run.Journal.Rollback == nil && len(step.Edited(m.run.Journal, round.Target(to))) == 0 {
		return proposal, nil
	}
	actions, err := step.Undo(m.run, round.Target(to))
	for _, action := range actions {
		if action.Summary != "" {
			proposal.Steps = append(proposal.Steps, action.Summary+".")
		}
		for _, change := range action.Changes {
			change.Phase = rollbackPhase
			proposal.Changes = append(proposal.Changes, change)
		}
	}
	proposal.Steps = append(proposal.Steps, "Mark the undone phases as not applied.")
	return proposal, err
}

// DryRunRollback returns what Rollback would do, with the workloads that it is known to pass over. It writes nothing.
func (m *Migration) DryRunRollback(ctx context.Context, to string) (Proposal, error) {
	r, backward := m.run, m.run.Backward
	r.Backward, r.Left = true, run.NothingLeft()
	defer func() { r.Backward, r.Left = backward, run.NothingLeft() }()
	if proposal, err := m.ProposeRollback(to); err != nil || len(proposal.Steps) == 0 {
		return proposal, err
	} else if r.Plan.Tuning != nil {
		return m.foreseeUntuning(ctx, proposal)
	}
	commits, err := step.CommitsForRollback(ctx, r, r.Round.Target(to))
	if held, ok := errors.AsType[*step.HandedOver](err); ok {
		return Proposal{}, usageError(held.Error())
	}
	if err == nil {
		err = step.Foresee(ctx, r, r.Round.Target(to))
	}
	if err != nil {
		return Proposal{}, err
	}
	proposal, err := m.ProposeRollback(to)
	proposal.Steps = append(commits, proposal.Steps...)
	proposal.Leftovers = slices.Concat(m.leftovers())
	return proposal, err
}

func (m *Migration) canRollBack(to string) error {
	round, p, underWay := m.run.Round, m.run.Plan, m.run.Journal.Rollback
	switch {
	case round.Followed():
		return usageError(fmt.Sprintf("this plan is of round %d, and only the latest round can be undone; first roll back %s, with its plan",
			round.Number(), round.DescribeLatest()))
	case underWay != nil && round.LatestIsTuning() != (p.Tuning != nil):
		return usageError("the rollback under way is of " + round.DescribeLatest() + "; finish it with a plan of that round")
	case p.Tuning != nil && to != "":
		return usageError("a tuning is undone whole, so leave out --to")
	case p.Tuning != nil:
		return nil
	case round.Lost() || len(m.run.Journal.Rounds) == 0 && m.unrecorded:
		return usageError("a plan has made NodePools here, and the journal that says how to undo that is gone; " +
			"restore the ConfigMaps journal-* in the namespace " + plan.Namespace + " from a backup, or go back by hand")
	case round.Began(plan.Retire):
		return usageError("retire has begun, and cannot be undone: the groups that pods would go back to are deleted")
	case to == "":
		return nil
	case p.PhaseIndex(to) < 0:
		return usageError("the plan has no phase " + to)
	case !round.Finished(to):
		return usageError(to + " is not finished, so a rollback cannot stop there; name an earlier phase, or none")
	case underWay != nil && round.Target(underWay.To).Undoes(to):
		return usageError("the rollback under way has begun to undo " + to + "; finish it first")
	case round.Began(plan.Finalize) && progress.IsShift(to):
		return usageError("finalize has begun to unpatch the shifted workloads, so " + to + " can no longer stand; roll back to cutover, or to coexist")
	}
	return nil
}

// Rollback undoes every phase of the latest round after the named one, or with no name all of
// them. It works from the journal, so any plan of that round will do, even a stale one.
// A rollback that stops part-way is resumed by running it again. One that has to keep
// nodes or pools for some workloads does all the rest, and returns an *Incomplete.
func (m *Migration) Rollback(ctx context.Context, to string) (err error) {
	defer m.narrate(ctx, rollbackPhase)(&err)
	defer func() { m.release(ctx, err) }()
	defer m.turnBack()()
	proposal, err := m.DryRunRollback(ctx, to)
	if err != nil {
		return err
	}
	if len(proposal.Steps) == 0 {
		m.report(LevelDone, "Nothing to roll back.")
		if len(m.run.Journal.Rounds) > 0 && !m.run.Round.Begun() {
			m.run.Warn("this plan's round has not begun; to undo %s, use a plan of that round", m.run.Round.DescribeLatest())
		}
		return m.tidyOnly(ctx)
	}
	if err := journal.Free(ctx, m.clients.Kube); err != nil {
		return err
	}
	if err := m.confirm(proposal); err != nil {
		return err
	}
	if err := m.acquire(ctx); err != nil {
		return err
	}
	if err := m.undo(ctx, m.run.Round.Target(to)); err != nil {
		return fmt.Errorf("rollback: %w", err)
	}
	return nil
}

// turnBack makes the run a rollback, until the function that it returns is called.
func (m *Migration) turnBack() func() {
	m.run.Phase, m.run.Backward, m.run.Guards, m.run.Left = rollbackPhase, true, nil, run.NothingLeft()
	return func() { m.run.Backward = false }
}

func (m *Migration) undo(ctx context.Context, to step.Target) error {
	r, began := m.run, time.Now()
	m.left = nil
	census, done := step.Returns(r, to), "the groups and Cluster Autoscaler are serving, and all is rolled back"
	undoRound := func() error { return m.undoMigration(ctx, to, began) }
	if r.Plan.Tuning != nil {
		census, done, undoRound = nil, "the pools have their earlier settings, and all is rolled back", func() error { return m.untune(ctx) }
	}
	if err := m.startPhase(ctx, census, r.Journal.Rollback != nil && r.Journal.Rollback.To == to.Phase); err != nil {
		return err
	}
	m.nameOwedGates("a rollback asks no gate")
	if err := r.Round.BeginRollback(ctx, to); err != nil {
		return err
	}
	err := undoRound()
	if err != nil {
		return err
	}
	if incomplete := m.nameLeftovers(done, rollbackPhase); incomplete != nil {
		return cmp.Or(r.Round.ParkRollback(ctx, to), incomplete)
	}
	if err = r.Journal.Remove(ctx, r.Journal.AllRecords(evict.SpacingRecord)...); err == nil {
		err = r.Round.FinishRollback(ctx, to)
	}
	if err == nil {
		m.endPhase(ctx, KindRolledBack, fmt.Sprintf("Rolled back, in %s.", time.Since(began).Round(time.Second)))
	}
	return err
}

func (m *Migration) undoMigration(ctx context.Context, to step.Target, began time.Time) error {
	err := m.undoPart(ctx, to, false)
	if err == nil {
		err = m.undoPart(ctx, to, true)
	}
	if err == nil && to.Undoes(plan.Cutover) {
		err = m.nameStrays(ctx, began)
	}
	return err
}

// undoPart carries out the actions up to the drain of Karpenter's nodes, or the late ones after it.
func (m *Migration) undoPart(ctx context.Context, to step.Target, late bool) error {
	actions, err := step.Undo(m.run, to)
	if err != nil {
		return err
	}
	for _, action := range actions {
		if action.Late() != late {
			continue
		}
		if action.Summary != "" {
			m.run.Say("%s.", action.Summary)
		}
		if err := action.Do(ctx); err != nil {
			return err
		}
	}
	return nil
}

// nameStrays names the round's pods that run on a pool which the rollback leaves: an earlier round's, or the user's own.
func (m *Migration) nameStrays(ctx context.Context, since time.Time) error {
	r := m.run
	view, err := r.Cluster.View(ctx)
	if err != nil {
		return err
	}
	pools := step.EarlierPools(r.Journal)
	for _, group := range r.Plan.Groups {
		if group.ExistingPool {
			pools = append(pools, group.Pools...)
		}
	}
	ofRound := map[workload.Ref]bool{}
	for _, w := range r.Plan.Workloads {
		ofRound[w.Ref] = lo.Some(w.Groups, r.Round.Groups)
	}
	for _, node := range view.Nodes {
		if !slices.Contains(pools, cluster.PoolOf(node)) {
			continue
		}
		for _, pod := range view.PodsToMove(node.Name) {
			if ofRound[view.Workloads.Of(pod).Ref] || pod.CreationTimestamp.After(since) {
				r.Warn("pod %s runs on NodePool %s, which stays; move it by hand if it has to be on a group", cluster.PodName(pod), cluster.PoolOf(node))
			}
		}
	}
	return nil
}
