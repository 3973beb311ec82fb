package step

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// stage orders a rollback. It is not the migration backwards: the groups must
// have room, and an autoscaler, before any pod leaves Karpenter's nodes.
type stage int

const (
	// With consolidation on, Karpenter would move every pod onto the returning nodes at once.
	freezePools stage = iota
	liftStandby
	restoreGroups
	uncordonGroups
	restoreAutoscaler
	cordonPools
	// A shifted pod can only be served by Karpenter, so its pool stays open until it is unpatched.
	revertWorkloads
	emptyPools
	deletePools
	// A DaemonSet that loses its toleration leaves nodes that still run workloads.
	revertDaemonSets
	revertProtection
	releaseGroups
)

// Action is one part of a rollback. It may be repeated from any point.
type Action struct {
	// Changes says what it does, for the operator to confirm.
	Changes []plan.Change
	Summary string
	Do      func(context.Context) error

	stage stage
}

// Target is the phase that a rollback leaves applied. Empty leaves none.
type Target string

// Undoes reports whether the rollback takes the phase back.
func (t Target) Undoes(phase string) bool { return Rank(phase) > Rank(string(t)) }

func (t Target) records(j *journal.Journal, kind string) []journal.Record {
	return slices.DeleteFunc(j.Records(kind), func(record journal.Record) bool { return !t.Undoes(record.Phase) })
}

// Rank orders phases by name alone, because the journal outlives any one plan.
func Rank(phase string) int {
	const afterShifts = 1 << 30
	if number, found := strings.CutPrefix(phase, plan.ShiftPrefix); found {
		wave, _ := strconv.Atoi(number)
		return 2 + wave
	}
	return map[string]int{
		plan.Protect: 1, plan.Coexist: 2,
		plan.Cutover: afterShifts, plan.Drain: afterShifts + 1, plan.Finalize: afterShifts + 2, plan.Retire: afterShifts + 3,
	}[phase]
}

// Undo returns the actions of a rollback, in order.
func Undo(r *run.Run, to Target) ([]Action, error) {
	var all []Action
	for _, kind := range kinds {
		if kind.Undo == nil {
			continue
		}
		actions, err := kind.Undo(r, to)
		if err != nil {
			return nil, err
		}
		all = append(all, actions...)
	}
	slices.SortStableFunc(all, func(a, b Action) int { return cmp.Compare(a.stage, b.stage) })
	return all, nil
}
