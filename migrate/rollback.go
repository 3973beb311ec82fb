package migrate

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/spread"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const rollbackPhase = "rollback"

// ProposeRollback returns what Rollback would do. It has no steps if there is nothing to undo.
func (m *Migration) ProposeRollback(to string) (Proposal, error) {
	proposal := Proposal{Phase: rollbackPhase, Summary: "Undo the whole migration."}
	if to != "" {
		proposal.Summary = "Undo everything after " + to + "."
	}
	if err := m.canRollBack(to); err != nil || !m.overtaken(to) && m.run.Journal.Rollback == nil {
		return proposal, err
	}
	actions, err := step.Undo(m.run, step.Target(to))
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

func (m *Migration) canRollBack(to string) error {
	header, p := m.run.Journal.Header, m.run.Plan
	_, finalizing := header.Phases[plan.Finalize]
	_, retiring := header.Phases[plan.Retire]
	switch {
	case retiring:
		return usageError("retire has begun, and cannot be undone: the groups that pods would go back to are deleted")
	case to == "":
		return nil
	case p.PhaseIndex(to) < 0:
		return usageError("the plan has no phase " + to)
	case !m.finished(p.Phases[p.PhaseIndex(to)]):
		return usageError(to + " is not finished, so a rollback cannot stop there; name an earlier phase, or none")
	case header.Rollback != nil && step.Target(header.Rollback.To).Undoes(to):
		return usageError("the rollback under way has begun to undo " + to + "; finish it first")
	case finalizing && strings.HasPrefix(to, plan.ShiftPrefix):
		return usageError("finalize has begun to unpatch the shifted workloads, so " + to + " can no longer stand; roll back to cutover, or to coexist")
	}
	return nil
}

// Rollback undoes every phase after the named one, or with no name all of them. It
// works from the journal, so any plan for the cluster will do, even a stale one.
// A rollback that stops part-way is resumed by running it again.
func (m *Migration) Rollback(ctx context.Context, to string) (err error) {
	defer func() { m.release(ctx, err) }()
	m.run.Phase, m.run.Backward, m.run.Guards = rollbackPhase, true, nil
	defer func() { m.run.Backward = false }()
	proposal, err := m.ProposeRollback(to)
	if err != nil {
		return err
	}
	if len(proposal.Steps) == 0 {
		m.report(LevelDone, "Nothing to roll back.")
		return nil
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
	if err := m.undo(ctx, step.Target(to)); err != nil {
		return fmt.Errorf("rollback: %w", err)
	}
	return nil
}

func (m *Migration) undo(ctx context.Context, to step.Target) error {
	r, began := m.run, time.Now()
	err := r.Journal.Update(ctx, func(h *journal.Header) { h.Rollback, h.Stopped = &journal.Rollback{To: string(to)}, "" })
	if err != nil {
		return err
	}
	actions, err := step.Undo(r, to)
	if err != nil {
		return err
	}
	for _, action := range actions {
		if action.Summary != "" {
			r.Say("%s.", action.Summary)
		}
		if err := action.Do(ctx); err != nil {
			return err
		}
	}
	err = r.Journal.Update(ctx, func(h *journal.Header) {
		maps.DeleteFunc(h.Phases, func(name string, _ journal.Phase) bool { return to.Undoes(name) })
	})
	if err == nil && to.Undoes(plan.Coexist) {
		err = spread.Forget(ctx, r.Journal)
	}
	if err == nil {
		err = m.restoreStanding(ctx)
	}
	if err == nil {
		err = r.Journal.Update(ctx, func(h *journal.Header) { h.Rollback = nil })
	}
	if err == nil {
		m.report(LevelDone, fmt.Sprintf("Rolled back, in %s.", time.Since(began).Round(time.Second)))
	}
	return err
}

// restoreStanding puts back what the phases that stay had set, such as the pools' budgets.
func (m *Migration) restoreStanding(ctx context.Context) error {
	for _, s := range m.standing() {
		kind, err := step.Of(s)
		if err == nil {
			err = kind.Do(ctx, m.run, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
