package migrate

import (
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// overtaken reports whether a later phase has been started.
func (m *Migration) overtaken(phase string) bool {
	for name := range m.run.Journal.Phases {
		if step.Rank(name) > step.Rank(phase) {
			return true
		}
	}
	return false
}

// finished reports whether nothing is left to do in the phase. A plan made during
// the migration may have a wave that came too late to run, or a group that came too late for the drain.
func (m *Migration) finished(phase plan.Phase) bool {
	if m.run.Journal.Phases[phase.Name].Finished.IsZero() {
		return m.overtaken(phase.Name) && phase.Name != plan.Drain
	}
	return !slices.ContainsFunc(phase.Steps, func(s plan.Step) bool {
		kind, err := step.Of(s)
		return err == nil && kind.Missed != nil && kind.Missed(m.run, s)
	})
}

// next returns the position of the first phase that is not finished; the number of phases if all are.
func (m *Migration) next() int {
	phases := m.run.Plan.Phases
	if i := slices.IndexFunc(phases, func(phase plan.Phase) bool { return !m.finished(phase) }); i >= 0 {
		return i
	}
	return len(phases)
}

// standing returns the steps that restore the state which the finished phases left.
// Each object appears once, in its latest form; not at all if a phase under way has a later one.
func (m *Migration) standing() []plan.Step {
	var steps []plan.Step
	later := map[string]bool{}
	for _, phase := range slices.Backward(m.run.Plan.Phases) {
		_, started := m.run.Journal.Phases[phase.Name]
		finished := m.finished(phase)
		for _, s := range slices.Backward(phase.Steps) {
			if kind, err := step.Of(s); err != nil || !kind.Standing || !started && !finished {
				continue
			}
			s.Objects = slices.DeleteFunc(slices.Clone(s.Objects), func(object plan.Object) bool {
				superseded := later[object.String()]
				later[object.String()] = true
				return superseded
			})
			if finished && len(s.Objects)+len(s.Workloads) > 0 {
				steps = append(steps, s)
			}
		}
	}
	slices.Reverse(steps)
	return steps
}

// takesOver reports whether phases have been applied from another plan than this one.
func (m *Migration) takesOver() bool {
	return len(m.run.Journal.Phases) > 0 && m.run.Journal.Plan != m.run.Plan.Digest
}

// guardFinished has every wait watch over the changes of the finished phases.
func (m *Migration) guardFinished() {
	m.run.Guards = nil
	for _, phase := range m.run.Plan.Phases {
		for _, s := range phase.Steps {
			// A plan that takes over makes its standing steps again, and they are guarded from then.
			if kind, err := step.Of(s); err == nil && m.finished(phase) && (!kind.Standing || !m.takesOver()) {
				m.guard(kind, s)
			}
		}
	}
}

func (m *Migration) guard(kind step.Kind, s plan.Step) {
	if kind.Guard != nil {
		m.run.Guards = append(m.run.Guards, func(view *cluster.View) error { return kind.Guard(m.run, view, s) })
	}
}
