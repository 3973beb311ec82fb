package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/preflight"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/spread"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// checksLast is how long a preflight holds while the operator thinks.
const checksLast = time.Minute

// Request says which phases to apply. With neither field it is the next one, unless that is retire.
type Request struct {
	// Phase is the one phase to apply. It must be the next, or be finished.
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

// pending returns the phases that the request leaves to do.
func (m *Migration) pending(request Request) []plan.Phase {
	phases, next := m.run.Plan.Phases, m.next()
	first, last := next, next
	switch {
	case request.Phase != "":
		first = m.run.Plan.PhaseIndex(request.Phase)
		last = first
	case request.Through != "":
		last = m.run.Plan.PhaseIndex(request.Through)
	case next == len(phases) || phases[next].Name == plan.Retire:
		return nil
	}
	if first < 0 || last < first {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(phases[first:last+1]), m.finished)
}

// Apply applies phases, each after its preflight and its confirmation. A phase that
// stops part-way is resumed by applying it again. A failed preflight gives a *Refusal.
func (m *Migration) Apply(ctx context.Context, request Request) (err error) {
	defer func() { m.release(ctx, err) }()
	header, p := m.run.Journal.Header, m.run.Plan
	if err := knowsPhases(p, request.Phase, request.Through); err != nil {
		return err
	}
	phases := m.pending(request)
	switch {
	case header.Rollback != nil:
		return usageError("a rollback is under way; run rollback again to finish it first")
	case len(header.Phases) > 0 && header.Strategy != string(p.Settings.Strategy):
		return usageError(fmt.Sprintf("the migration began with strategy %s, and this plan has %s; roll back before changing it",
			header.Strategy, p.Settings.Strategy))
	case len(phases) == 0 && request == Request{} && m.next() < len(p.Phases):
		m.report(LevelDone, "Nothing to apply: only retire is left, which runs only when it is named.")
		return nil
	case len(phases) == 0:
		m.report(LevelDone, "Nothing to apply: that is done already.")
		return nil
	case phases[0].Name != p.Phases[m.next()].Name:
		return usageError(fmt.Sprintf("phases cannot be skipped: %s comes before %s", p.Phases[m.next()].Name, phases[0].Name))
	}
	if err := journal.Free(ctx, m.clients.Kube); err != nil {
		return err
	}
	for _, phase := range phases {
		if err := m.applyPhase(ctx, phase); err != nil {
			return fmt.Errorf("%s: %w", phase.Name, err)
		}
	}
	return nil
}

func (m *Migration) applyPhase(ctx context.Context, phase plan.Phase) error {
	m.run.Phase = phase.Name
	if err := m.check(ctx, phase); err != nil {
		return err
	}
	checked := time.Now()
	proposal, err := m.propose(ctx, phase)
	if err == nil {
		err = m.confirm(proposal)
	}
	if err == nil && time.Since(checked) > checksLast {
		err = m.check(ctx, phase)
	}
	if err == nil {
		err = m.acquire(ctx)
	}
	if err != nil {
		return err
	}
	return m.carryOut(ctx, phase)
}

func (m *Migration) check(ctx context.Context, phase plan.Phase) error {
	checks, err := m.preflight(ctx, phase)
	if err != nil {
		return err
	}
	for _, check := range checks {
		if check.Result == preflight.Warn || check.Result == preflight.Unknown {
			m.warnOnce(check.Name + ": " + check.Message)
		}
	}
	return refusal(checks)
}

func (m *Migration) warnOnce(text string) {
	if !slices.Contains(m.warned, text) {
		m.warned = append(m.warned, text)
		m.run.Warn("%s", text)
	}
}

// stepsOf returns the phase's steps, after those that bring the cluster in line with a plan that takes over.
func (m *Migration) stepsOf(phase plan.Phase) []plan.Step {
	if m.takesOver() {
		return slices.Concat(m.standing(), phase.Steps)
	}
	return phase.Steps
}

func (m *Migration) propose(ctx context.Context, phase plan.Phase) (Proposal, error) {
	proposal := Proposal{Phase: phase.Name, Summary: phase.Summary, Irreversible: phase.Name == plan.Retire}
	if m.takesOver() {
		proposal.Steps = append(proposal.Steps, "Take over from the plan applied so far, and bring its objects in line with this one.")
	}
	for _, s := range phase.Steps {
		proposal.Steps = append(proposal.Steps, s.Summary)
	}
	for _, w := range m.run.Plan.Workloads {
		if slices.Contains(w.RestartsIn, phase.Name) {
			proposal.Restarts = append(proposal.Restarts, w)
		}
	}
	world, err := step.LiveWorld(ctx, m.run)
	if err == nil {
		proposal.Changes, err = diffSteps(ctx, world, phase.Name, m.stepsOf(phase))
	}
	return proposal, err
}

func (m *Migration) carryOut(ctx context.Context, phase plan.Phase) error {
	steps, began := m.stepsOf(phase), time.Now()
	if err := m.begin(ctx, phase.Name); err != nil {
		return err
	}
	kinds := make([]step.Kind, len(steps))
	for i, s := range steps {
		var err error
		if kinds[i], err = step.Of(s); err != nil {
			return err
		}
		m.run.Say("%s", s.Summary)
		if err := kinds[i].Do(ctx, m.run, s); err != nil {
			return err
		}
		m.guard(kinds[i], s)
	}
	if err := m.awaitGate(ctx, kinds, steps); err != nil {
		return err
	}
	if err := m.finish(ctx, phase.Name); err != nil {
		return err
	}
	m.report(LevelDone, fmt.Sprintf("Phase %s is done, in %s.", phase.Name, time.Since(began).Round(time.Second)))
	return nil
}

// begin records that the phase has started and, before any pod moves, how widely the workloads are spread.
func (m *Migration) begin(ctx context.Context, phase string) error {
	r, takesOver := m.run, m.takesOver()
	err := r.Journal.Update(ctx, func(h *journal.Header) {
		h.Phases[phase] = journal.Phase{Started: timestamp()}
		h.Plan, h.Strategy, h.Stopped = r.Plan.Digest, string(r.Plan.Settings.Strategy), ""
		if takesOver {
			// Until this phase ends, the cluster is in line with neither plan.
			h.Plan = ""
		}
	})
	if err != nil || phase != plan.Coexist {
		return err
	}
	view, err := r.Cluster.View(ctx)
	if err != nil {
		return err
	}
	return spread.Note(ctx, r.Journal, view)
}

// finish records that the phase is done and, if it moved pods, warns of spreads that got worse.
func (m *Migration) finish(ctx context.Context, phase string) error {
	r := m.run
	err := r.Journal.Update(ctx, func(h *journal.Header) {
		h.Plan = r.Plan.Digest
		h.Phases[phase] = journal.Phase{Started: h.Phases[phase].Started, Finished: timestamp()}
	})
	if movedPods := strings.HasPrefix(phase, plan.ShiftPrefix) || phase == plan.Drain || phase == plan.Finalize; err != nil || !movedPods {
		return err
	}
	view, err := r.Cluster.View(ctx)
	if err != nil {
		return err
	}
	for _, text := range spread.Narrowed(r.Journal, view) {
		m.warnOnce("spread got worse: " + text)
	}
	return nil
}

func timestamp() time.Time { return time.Now().UTC().Truncate(time.Second) }

func (m *Migration) awaitGate(ctx context.Context, kinds []step.Kind, steps []plan.Step) error {
	return m.run.Await(ctx, "the phase's gate", func(view *cluster.View) ([]run.Obstacle, error) {
		var all []run.Obstacle
		for i, kind := range kinds {
			if kind.Done == nil {
				continue
			}
			obstacles, err := kind.Done(ctx, m.run, view, steps[i])
			if err != nil {
				return nil, err
			}
			all = append(all, obstacles...)
		}
		return all, nil
	})
}
