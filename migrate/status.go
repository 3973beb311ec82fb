package migrate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/spread"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// Status is where a migration stands.
type Status struct {
	Cluster string        `json:"cluster"`
	Phases  []PhaseStatus `json:"phases"`
	// Groups and Pools are the two sides. Pods leave out DaemonSets'.
	Groups  []Occupancy `json:"groups"`
	Pools   []Occupancy `json:"pools"`
	Pending int         `json:"pendingPods"`
	// Operator is who holds the lock, if anyone does.
	Operator string `json:"operator,omitempty"`
	// Stopped says why the last run ended early.
	Stopped string `json:"stopped,omitempty"`
	// Blocks are the checks that the next phase fails.
	Blocks []Check `json:"blocks"`
	// WorseSpread describes the workloads that run in fewer zones, or on fewer nodes, than before.
	WorseSpread []string `json:"worseSpread"`
	// Next is the command to run, with its flags. It is empty when the migration is over.
	Next []string `json:"next"`
}

// PhaseStatus is the state of one phase.
type PhaseStatus struct {
	Name string `json:"name"`
	// State is pending, started, done or rolling-back.
	State    string    `json:"state"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
}

// Occupancy is what one group or pool runs.
type Occupancy struct {
	Name     string `json:"name"`
	Nodes    int    `json:"nodes"`
	Cordoned int    `json:"cordoned"`
	Pods     int    `json:"pods"`
}

// Status reads where the migration stands.
func (m *Migration) Status(ctx context.Context) (*Status, error) {
	view, err := m.run.Cluster.View(ctx)
	if err != nil {
		return nil, err
	}
	members, err := m.run.Members(ctx, view)
	if err != nil {
		return nil, err
	}
	status := &Status{
		Cluster: m.run.Plan.Cluster.Name, Phases: m.phaseStates(), Groups: []Occupancy{}, Pools: []Occupancy{}, Blocks: []Check{},
		Pending: len(view.Tenants("")), Stopped: m.run.Journal.Stopped, WorseSpread: spread.Narrowed(m.run.Journal, view), Next: m.NextCommand(),
	}
	for _, group := range m.run.Plan.Groups {
		status.Groups = append(status.Groups, occupancy(view, group.Name, members[group.Name]))
	}
	pools := lo.GroupBy(view.Nodes, cluster.PoolOf)
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		if name != "" {
			status.Pools = append(status.Pools, occupancy(view, name, pools[name]))
		}
	}
	err = journal.Free(ctx, m.clients.Kube)
	if held, ok := errors.AsType[journal.HeldError](err); ok {
		status.Operator, err = held.Holder, nil
	}
	if err != nil || m.next() == len(m.run.Plan.Phases) || m.run.Journal.Rollback != nil {
		return status, err
	}
	_, checks, err := m.Preflight(ctx)
	for _, check := range checks {
		// Whoever only looks need not be allowed to write.
		if check.Failed() && !strings.HasSuffix(check.Name, "-permissions") {
			status.Blocks = append(status.Blocks, check)
		}
	}
	return status, err
}

func (m *Migration) phaseStates() []PhaseStatus {
	header := m.run.Journal.Header
	states := make([]PhaseStatus, len(m.run.Plan.Phases))
	for i, phase := range m.run.Plan.Phases {
		progress, started := header.Phases[phase.Name]
		states[i] = PhaseStatus{Name: phase.Name, State: "pending", Started: progress.Started, Finished: progress.Finished}
		switch {
		case started && header.Rollback != nil && step.Target(header.Rollback.To).Undoes(phase.Name):
			states[i].State = "rolling-back"
		case m.finished(phase):
			states[i].State = "done"
		case started:
			states[i].State = "started"
		}
	}
	return states
}

// NextCommand returns the command that goes on from here, with its flags. It is empty when the migration is over.
func (m *Migration) NextCommand() []string {
	rollback, next := m.run.Journal.Rollback, m.next()
	switch {
	case rollback != nil && rollback.To != "":
		return []string{"rollback", "--to", rollback.To}
	case rollback != nil:
		return []string{"rollback"}
	case next == len(m.run.Plan.Phases):
		return []string{}
	}
	return []string{"apply", "--phase", m.run.Plan.Phases[next].Name}
}

// CanRollBack reports whether a phase has been started and none that cannot be undone.
func (m *Migration) CanRollBack() bool {
	_, retiring := m.run.Journal.Phases[plan.Retire]
	return len(m.run.Journal.Phases) > 0 && !retiring
}

func occupancy(view *cluster.View, name string, nodes []*corev1.Node) Occupancy {
	counted := Occupancy{Name: name, Nodes: len(nodes)}
	for _, node := range nodes {
		counted.Pods += len(view.Tenants(node.Name))
		if node.Spec.Unschedulable {
			counted.Cordoned++
		}
	}
	return counted
}
