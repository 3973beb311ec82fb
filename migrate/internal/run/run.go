// Package run holds what every step of one apply or rollback shares.
package run

import (
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/gate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/progress"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Level says what kind of news an event is.
type Level string

// The levels.
const (
	Doing   Level = "doing"
	Waiting Level = "waiting"
	Warning Level = "warning"
	// Request asks the operator for a change that the run then waits to see.
	Request Level = "request"
)

// Run is one apply or rollback. It is not safe for concurrent use.
type Run struct {
	Plan    *plan.Plan
	Cluster *cluster.Cluster
	Groups  *groups.API
	AWS     aws.Config
	Journal *journal.Journal
	// Round is the round that the plan belongs to.
	Round *progress.Round

	// Phase is the phase being applied.
	Phase string
	// Resumed is set if an earlier run began that phase, and was cut short.
	Resumed bool
	// Backward is set in a rollback, when pods move to the node groups.
	Backward bool
	// BorrowsClass is set once a rollback has said that its placeholders cannot have their own PriorityClass.
	BorrowsClass bool
	// GitOps leaves changes to owned objects to their owners.
	GitOps bool
	// Timeout is how long a wait may go without progress.
	Timeout time.Duration
	Report  func(Event)
	// Turned, if it is set, hears after each turn of a wait what that is for, and what is in its way.
	Turned func(view *cluster.View, what, obstacle string)
	// Guards stop any wait once an earlier change no longer holds.
	Guards []func(*cluster.View) error
	// Gates are the user's own signals and windows.
	Gates gate.Keeper

	// Left is what the phase, or the rollback, has passed over.
	Left Left
	// HandedOver names the objects of earlier rounds that a rollback leaves to their new owner.
	HandedOver []string

	batch lastBatch
	// holding names the gates that have been said to hold the run.
	holding []string

	warned     []string
	quotas     Quotas
	quotasRead time.Time
	unready    map[workload.Ref][]string

	states  map[string]groupState
	groupOf map[string]string
	hooks   map[string]hookWait
	asked   map[string]bool
}

// Say reports what the run is doing.
func (r *Run) Say(format string, args ...any) {
	r.Report(Event{Level: Doing, Message: fmt.Sprintf(format, args...)})
}

// Warn reports something that does not stop the run.
func (r *Run) Warn(format string, args ...any) {
	r.Report(Event{Level: Warning, Message: fmt.Sprintf(format, args...)})
}

// WarnOnce is Warn for what may be found again.
func (r *Run) WarnOnce(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.warned, text) {
		r.warned = append(r.warned, text)
		r.Warn("%s", text)
	}
}

// Allows reports whether the config consents to the harm.
func (r *Run) Allows(harm config.Harm, subject fmt.Stringer) bool {
	return config.Allows(r.Plan.Settings.Consent, harm, subject.String())
}

// ConsentFix tells the operator how to consent to a harm.
func ConsentFix(harm config.Harm, subject string) string {
	return fmt.Sprintf("add `consent: [{allow: %s, subject: %q}]` to the config and plan again", harm, subject)
}
