package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Leftover is a workload that a rollback, or finalize, passes over.
type Leftover struct {
	// Workload is Kind/namespace/name.
	Workload string `json:"workload"`
	Cause    string `json:"cause"`
	// Fix says what frees it. The same command is then run again.
	Fix string `json:"fix,omitempty"`
	// Nodes are those that stay for its pods; Pools, those that stay open because no group would take them.
	// With neither, only a patch stays in its pod template, which does no harm.
	Nodes []string `json:"nodes,omitempty"`
	Pools []string `json:"pools,omitempty"`
}

// Harmless reports whether nothing is kept for it but its patch.
func (l Leftover) Harmless() bool { return len(l.Nodes)+len(l.Pools) == 0 }

// Headline says what is kept, and why.
func (l Leftover) Headline() string {
	var kept []string
	if len(l.Nodes) > 0 {
		kept = append(kept, lo.Ternary(len(l.Nodes) == 1, "node ", "nodes ")+wording.List(l.Nodes))
	}
	if len(l.Pools) > 0 {
		kept = append(kept, "NodePool "+strings.Join(l.Pools, ", ")+" open")
	}
	if l.Harmless() {
		kept = []string{"a harmless patch"}
	}
	return fmt.Sprintf("%s keeps %s: %s", l.Workload, strings.Join(kept, " and "), strings.Replace(l.Cause, l.Workload+" ", "it ", 1))
}

// String is an item of a list: the headline, and the fix on a line of its own.
func (l Leftover) String() string {
	if l.Fix == "" {
		return "  - " + l.Headline()
	}
	return "  - " + l.Headline() + "\n    To free it: " + l.Fix + "."
}

// Incomplete is the error of a rollback, or of finalize, that has done all it safely can, and keeps nodes or pools for the rest.
type Incomplete struct {
	// Done says what has been achieved.
	Done      string
	Leftovers []Leftover
}

// listedAtMost keeps the text small enough for the journal, which stores it.
const listedAtMost = 50

func (e *Incomplete) Error() string {
	lines := []string{fmt.Sprintf("%s, but for %s:", e.Done, wording.Count(len(e.Leftovers), "workload"))}
	for _, leftover := range e.Leftovers[:min(len(e.Leftovers), listedAtMost)] {
		lines = append(lines, leftover.String())
	}
	if more := len(e.Leftovers) - listedAtMost; more > 0 {
		lines = append(lines, fmt.Sprintf("  - and %d more, which --log-format json lists", more))
	}
	return strings.Join(lines, "\n")
}

// leftovers returns the workloads that keep nodes or pools, and those that keep only a patch.
func (m *Migration) leftovers() (stuck, patched []Leftover) {
	left := m.run.Left
	for _, ref := range slices.SortedFunc(maps.Keys(left.Pods), workload.Ref.Compare) {
		pods := left.Pods[ref]
		stuck = append(stuck, Leftover{ref.String(), pods.What, pods.Fix, slices.Sorted(slices.Values(pods.Nodes)), pods.Pools})
	}
	edited := step.Edited(m.run.Journal, step.Target{})
	for _, ref := range slices.SortedFunc(maps.Keys(left.Patches), workload.Ref.Compare) {
		if _, named := left.Pods[ref]; !named && edited.Has(ref) {
			patched = append(patched, Leftover{Workload: ref.String(), Cause: left.Patches[ref].What, Fix: left.Patches[ref].Fix})
		}
	}
	return stuck, patched
}

// foresee returns the workloads that the tasks are known to pass over.
func (m *Migration) foresee(ctx context.Context, tasks []step.Task) ([]Leftover, error) {
	r := m.run
	r.Left = run.NothingLeft()
	defer func() { r.Left = run.NothingLeft() }()
	for _, task := range tasks {
		if task.Kind.Foresee == nil {
			continue
		}
		view, err := r.Cluster.View(ctx)
		if err == nil {
			err = task.Kind.Foresee(ctx, r, view)
		}
		if err != nil {
			return nil, err
		}
	}
	return slices.Concat(m.leftovers()), nil
}

// DryRunLeftovers returns the workloads that Apply is known to pass over, as things stand. Only finalize has any.
func (m *Migration) DryRunLeftovers(ctx context.Context, request Request) ([]Leftover, error) {
	if err := knowsPhases(m.run.Plan, request.Phase, request.Through); err != nil {
		return nil, err
	}
	world, err := m.survey(ctx)
	if err != nil {
		return nil, err
	}
	var all []step.Task
	for _, phase := range m.requested(request) {
		tasks, err := world.Tasks(phase)
		if err != nil {
			return nil, err
		}
		all = append(all, tasks...)
	}
	return m.foresee(ctx, all)
}

// nameLeftovers warns of the patches that stay, and returns an *Incomplete if nodes or pools do.
func (m *Migration) nameLeftovers(done, command string) error {
	stuck, patched := m.leftovers()
	for _, leftover := range patched {
		m.run.Warn("%s. To take it out: %s; then run %s again", leftover.Headline(), leftover.Fix, command)
	}
	if len(stuck) == 0 {
		return nil
	}
	return &Incomplete{Done: done, Leftovers: stuck}
}
