package migrate

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// Request says which phases to apply. With neither field it is the next one, unless that is retire.
// Finished phases whose objects the plan changes, or whose pools it has yet to probe, are applied on the way.
type Request struct {
	// Phase is the one phase to apply. Those before it must have been finished.
	Phase string
	// Through is the last of the phases to apply.
	Through string
}

// knowsPhases refuses a name that is neither empty nor that of a phase.
func knowsPhases(p *plan.Plan, names ...string) error {
	for _, name := range names {
		if name != "" && p.PhaseIndex(name) < 0 {
			return usageError("the plan has no phase " + name)
		}
	}
	return nil
}

// requested returns the phases that the request leaves to do, as of the last survey.
func (m *Migration) requested(request Request) []plan.Phase {
	p, open := m.run.Plan, m.open()
	lapsed := func(how step.Lapse) func(plan.Phase) bool {
		return func(phase plan.Phase) bool { return m.run.Round.Finished(phase.Name) && m.lapse(phase) == how }
	}
	switch {
	case request.Through != "":
		return lo.Filter(open, func(phase plan.Phase, _ int) bool { return p.PhaseIndex(phase.Name) <= p.PhaseIndex(request.Through) })
	case request.Phase != "":
		named, earlier := p.Phases[p.PhaseIndex(request.Phase)], m.openBefore(request.Phase)
		if m.done(named) {
			return nil
		}
		if slices.ContainsFunc(earlier, lapsed(step.Refuses)) {
			// Its checks will refuse, so nothing is changed first.
			return []plan.Phase{named}
		}
		return append(lo.Filter(earlier, func(phase plan.Phase, _ int) bool { return lapsed(step.CatchesUp)(phase) }), named)
	case len(open) == 0 || open[0].Name == plan.Retire:
		return nil
	}
	return open[:max(1, len(open)-len(lo.DropWhile(open, lapsed(step.CatchesUp))))]
}

// allowed refuses a request that makes no sense in the journal's state.
func (m *Migration) allowed(request Request) error {
	if rollback := m.run.Journal.Rollback; rollback != nil && !rollback.Parked {
		return usageError("a rollback is under way; run rollback again to finish it first")
	}
	planned := string(m.run.Plan.Settings.Strategy)
	if began, binds := m.run.Round.Strategy(); binds && began != planned {
		return usageError(fmt.Sprintf("the migration began with strategy %s, and this plan has %s; roll back before changing it", began, planned))
	}
	if request.Phase == "" || len(m.requested(request)) == 0 {
		return nil
	}
	for _, phase := range m.openBefore(request.Phase) {
		if !m.run.Round.Finished(phase.Name) {
			return usageError(fmt.Sprintf("phases cannot be skipped: %s comes before %s", phase.Name, request.Phase))
		}
	}
	return nil
}
