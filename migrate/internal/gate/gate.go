// Package gate asks the user's own signals whether a migration may go on.
package gate

import (
	"context"
	"time"
)

// Action is what a run does when a gate fails.
type Action string

// The actions.
const (
	Hold     Action = "hold"
	Stop     Action = "stop"
	Rollback Action = "rollback"
)

// Moment is a point of a run at which gates are asked.
type Moment string

// The moments.
const (
	BeforePhase Moment = "before-phase"
	AfterPhase  Moment = "after-phase"
	BeforeBatch Moment = "before-batch"
	AfterBatch  Moment = "after-batch"
	BeforeNode  Moment = "before-node"
	AfterNode   Moment = "after-node"
	Soak        Moment = "soak"
	// Trial is preflight's, which changes nothing.
	Trial Moment = "preflight"
)

// Occasion is what a gate is asked about.
type Occasion struct {
	Moment    Moment
	Cluster   string
	Phase     string
	Nodes     []string
	Workloads []string
}

// Verdict is the gist of an answer.
type Verdict string

// The verdicts. Unknown is an error, an empty result or NaN: it holds, whatever the gate's action.
const (
	Passed  Verdict = "passed"
	Failed  Verdict = "failed"
	Unknown Verdict = "unknown"
)

// Answer is what a signal said. It holds no address and no token.
type Answer struct {
	Verdict Verdict
	// Value is short enough for a column, such as "0.07" or "2 alerts".
	Value string
	// Reason says why it did not pass, such as "0.07 is above the max of 0.01".
	Reason string
}

// Signal is one kind of gate, ready to be asked. It answers within its own timeout.
type Signal interface {
	Ask(context.Context, Occasion) Answer
}

// Gate is a signal, and what to make of its answers.
type Gate struct {
	Name      string
	Signal    Signal
	OnFailure Action
	// Failures is how many in a row bring on OnFailure. Fewer only hold.
	Failures int
	// Interval is the time between two askings, in a hold or a soak.
	Interval time.Duration
	// When lists its moments; unless the file says otherwise, BeforePhase, BeforeBatch and Soak.
	When []Moment
	// Command is set for a gate that runs a program, which may change things.
	Command bool
}

// Calendar says when a run may start a change.
type Calendar interface {
	// NextOpen returns now if a window is open, and otherwise when the next one opens.
	NextOpen(now time.Time) time.Time
}

// Set is what a gates file asks of a run.
type Set struct {
	Gates []Gate
	// Windows is nil if any time will do.
	Windows Calendar
	// NotifyEnv names the environment variables that hold the addresses of webhooks.
	NotifyEnv []string
}
