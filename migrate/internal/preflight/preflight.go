// Package preflight checks, without writing, that a phase can be applied safely.
package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// Result is how a check came out.
type Result string

// The results. Only Fail stops a phase.
const (
	Pass    Result = "pass"
	Warn    Result = "warn"
	Unknown Result = "unknown"
	Fail    Result = "fail"
)

// Check is one answer. A check that finds several faults gives one for each.
type Check struct {
	Name    string
	Result  Result
	Message string
	Fix     string
}

func passed(format string, args ...any) []Check {
	return []Check{{Result: Pass, Message: fmt.Sprintf(format, args...)}}
}

func found(result Result, fix, format string, args ...any) Check {
	return Check{Result: result, Message: fmt.Sprintf(format, args...), Fix: fix}
}

// Options is what the checks need to know of the command that runs them.
type Options struct {
	// Ignore names checks whose failure is only a warning.
	Ignore []string
	// Pod is the pod that the command runs in, if it does.
	Pod string
	// Lapsed are the earlier phases that have to be applied again first.
	Lapsed []run.Obstacle
	// Again says why the phase itself is applied again, if it is.
	Again string
	// Tasks are what is left of the phase.
	Tasks []step.Task
	// Only names the one check to make, if not all.
	Only string
}

// checker holds what the checks of one phase read.
type checker struct {
	*run.Run
	options Options
	phase   plan.Phase
	view    *cluster.View
	// scan is the groups as AWS has them now.
	scan *snapshot.Snapshot
}

// Workloads names the check of what arrived or changed since the plan was made.
const Workloads = "workloads"

var checks = []struct {
	name string
	// A check that can err on the safe side may be ignored by name.
	ignorable bool
	run       func(*checker, context.Context) ([]Check, error)
}{
	{"blockers", false, (*checker).blockers},
	{"staleness", false, (*checker).staleness},
	{"earlier-phases", false, (*checker).earlierPhases},
	{"karpenter", true, (*checker).karpenter},
	{"interruption-queue", true, (*checker).interruptionQueue},
	{"kubernetes-permissions", true, (*checker).kubernetesPermissions},
	{"aws-permissions", true, (*checker).awsPermissions},
	{"load-balancers", false, (*checker).loadBalancers},
	{"node-access", true, (*checker).nodeAccess},
	{"placeholders", true, (*checker).placeholders},
	{"way-back", true, (*checker).wayBack},
	{"clashes", false, (*checker).clashes},
	{"health", false, (*checker).health},
	{Workloads, true, (*checker).workloads},
	{"quota", true, (*checker).quota},
	{"consent", false, (*checker).consent},
	{"own-pod", true, (*checker).ownPod},
}

// Ignorable returns the names of the checks whose failure an operator may overrule.
func Ignorable() []string {
	var names []string
	for _, check := range checks {
		if check.ignorable {
			names = append(names, check.name)
		}
	}
	return names
}

// Run makes every check for the phase. The identity has been checked already.
func Run(ctx context.Context, r *run.Run, phase plan.Phase, options Options) ([]Check, error) {
	c := &checker{Run: r, phase: phase, options: options}
	var err error
	if c.view, err = r.Cluster.View(ctx); err != nil {
		return nil, err
	}
	tuning := r.Plan.Tuning != nil
	if !tuning {
		groupsOnly := snapshot.AWSOptions{Nodes: c.view.Nodes, GroupsOnly: true, ASGs: c.selfManaged()}
		if c.scan, err = snapshot.ScanAWS(ctx, r.Plan.Cluster.Name, r.AWS, groupsOnly); err != nil {
			return nil, err
		}
	}
	var all []Check
	for _, check := range checks {
		if options.Only != "" && options.Only != check.name || tuning && !slices.Contains(tuningChecks, check.name) {
			continue
		}
		answers, err := check.run(c, ctx)
		if err != nil {
			return nil, fmt.Errorf("checking %s: %w", check.name, err)
		}
		for _, answer := range answers {
			answer.Name = check.name
			if answer.Result == Fail && check.ignorable && slices.Contains(options.Ignore, check.name) {
				answer.Result, answer.Message = Warn, answer.Message+" (ignored as asked)"
			}
			all = append(all, answer)
		}
	}
	return all, nil
}

func (c *checker) selfManaged() []string {
	var names []string
	for _, group := range c.Plan.Groups {
		if !group.Managed {
			names = append(names, group.Name)
		}
	}
	return names
}

// from is Fail once the phase being checked is the named one or later, and Warn before.
func (c *checker) from(phase string) Result {
	if c.Plan.PhaseIndex(c.phase.Name) >= c.Plan.PhaseIndex(phase) {
		return Fail
	}
	return Warn
}

func orPassed(faults []Check, format string, args ...any) []Check {
	if len(faults) > 0 {
		return faults
	}
	return passed(format, args...)
}
