package gate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// IsHook reports whether the gate acts rather than watches. A hook runs only at its own moments, and passes once at each.
func (g Gate) IsHook() bool { return g.Command && !slices.Contains(g.When, Soak) }

// Keeper asks the gates of one run. Its zero value has none. It is not safe for concurrent use.
type Keeper struct {
	Set
	// HoldsFor is how long a gate may hold one check.
	HoldsFor time.Duration
	// Heard is called with each answer.
	Heard func(Gate, Answer)

	checks []*Check
	asking sync.WaitGroup
	// passed holds the gates that have let the run go on; witnesses, those that did so before it moved something.
	passed, witnesses map[string]bool
}

// AsksAt reports whether any gate is asked at one of the moments.
func (k *Keeper) AsksAt(moments ...Moment) bool {
	return slices.ContainsFunc(k.Gates, func(g Gate) bool {
		return slices.ContainsFunc(g.When, func(when Moment) bool { return slices.Contains(moments, when) })
	})
}

// Closed reports whether no window is open.
func (k *Keeper) Closed() bool {
	now := time.Now()
	return k.Windows != nil && k.Windows.NextOpen(now).After(now)
}

// Open returns the check of an occasion. Its gates are asked once it is polled.
func (k *Keeper) Open(occasion Occasion) *Check {
	c := &Check{keeper: k, occasion: occasion}
	for _, g := range k.Gates {
		// Whatever its moments, a gate has to be seen to pass before its failure can mean anything.
		first := occasion.Moment == BeforePhase && !g.IsHook() && !k.passed[g.Name]
		if first || slices.Contains(g.When, occasion.Moment) {
			c.questions = append(c.questions, &question{Gate: g})
		}
	}
	if len(c.questions) > 0 {
		k.checks = append(k.checks, c)
	}
	return c
}

// Holds returns the gates that hold the run now, by name.
func (k *Keeper) Holds() map[string]Answer {
	holds := map[string]Answer{}
	for _, c := range k.checks {
		for _, q := range c.questions {
			if q.holds() {
				holds[q.Name] = q.answer
			}
		}
	}
	return holds
}

// Moved notes that the run has changed something, which the gates that passed before may now blame.
func (k *Keeper) Moved() { k.witnesses = maps.Clone(k.passed) }

// Forget is for a pause, after which a failure may have any cause.
func (k *Keeper) Forget() { k.passed, k.witnesses = nil, nil }

// DropAll gives up every check, and returns once no gate is being asked.
func (k *Keeper) DropAll() {
	for len(k.checks) > 0 {
		k.checks[0].Drop()
	}
	k.asking.Wait()
}

// Tripped is the error of a run that a gate has ended.
type Tripped struct {
	Gate   Gate
	Answer Answer
	// Held is how long the gate held the run, if that is what ended it.
	Held time.Duration
	// Rollback is set if the migration is to be undone.
	Rollback bool
}

func (t *Tripped) Error() string {
	if t.Held == 0 {
		return fmt.Sprintf("gate %s failed: %s", t.Gate.Name, t.Answer.Summary())
	}
	text := fmt.Sprintf("gate %s has held the run for %s: %s", t.Gate.Name, t.Held.Round(time.Second), t.Answer.Summary())
	switch {
	case t.Answer.Verdict == Unknown:
		return text + "\n  To go on: get it to answer; `preflight --gates` tries it."
	case t.Gate.OnFailure == Rollback:
		text += "\n  Nothing is rolled back: that takes a gate which passed in this run, and failed only after something had moved."
	}
	return text + "\n  To go on: resume once it passes; with a longer --timeout the run waits for that."
}

// Summary says why the answer is no pass, with its value.
func (a Answer) Summary() string {
	// The value of an unknown answer, such as "error", adds nothing to its reason.
	if a.Verdict == Unknown && a.Reason != "" || strings.Contains(a.Reason, a.Value) {
		return cmp.Or(a.Reason, string(a.Verdict))
	}
	return strings.TrimSpace(a.Reason + " (" + a.Value + ")")
}
