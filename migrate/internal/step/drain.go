package step

import (
	"context"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/move"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// GroupRecord says that a group is being drained, and holds what it was before.
const GroupRecord = "group"

type groupBefore struct {
	Managed bool `json:"managed"`
	groups.Size
	// Suspended holds the processes that were suspended already, and stay so.
	Suspended []string `json:"suspended,omitempty"`
	WarmPool  bool     `json:"warmPool,omitempty"`
}

// mayHoldLaunch reports whether a drain can have suspended the group's Launch process.
func (was groupBefore) mayHoldLaunch() bool { return !was.Managed || was.WarmPool }

const azRebalance, launch = "AZRebalance", "Launch"

var drainGroups = Kind{
	Diff:    diffDrain,
	Do:      doDrain,
	Done:    groupsAtFloor,
	Left:    stillToEmpty,
	Lasting: true,
	Undo:    undoDrain,
}

func hasStandby(group plan.Group) bool { return group.Role == plan.Migrated && group.Floor > 0 }

func diffDrain(_ context.Context, w *World, step plan.Step) ([]plan.Change, error) {
	type shown struct {
		groups.Size
		Suspended []string `json:"suspendedProcesses,omitempty"`
		Standby   bool     `json:"standbyTaint,omitempty"`
	}
	var changes []plan.Change
	for _, name := range step.Groups {
		group, state := w.group(name), w.groups[name]
		change, err := update(finding.GroupSubject(name), shown{state.Size, state.Suspended, state.Standby}, shown{
			groups.Size{Min: min(state.Min, group.Floor), Max: state.Max, Desired: min(state.Desired, group.Floor)},
			lo.Union(state.Suspended, group.SuspendedByDrain(state.WarmPool)), state.Standby || hasStandby(group) && group.Managed,
		})
		if err != nil {
			return nil, err
		}
		leaving, _ := splitHome(w.view, group, w.members[name])
		pods := w.unshiftedPods(leaving)
		change.Verb = "drain"
		change.Note = "terminates " + wording.Count(int(max(0, state.Desired-group.Floor)), "instance") + " once empty"
		if pods > 0 {
			change.Note = "restarts " + wording.Count(pods, "pod") + " on Karpenter's nodes, and " + change.Note
		}
		if commit := whatToCommit(group, state.Min); commit != "" {
			change.Note += ". " + commit
		}
		if change.Before != change.After || pods > 0 {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

func recordGroup(ctx context.Context, r *run.Run, name string) error {
	group, err := r.Group(name)
	if _, recorded := r.Journal.Get(GroupRecord, name); recorded || err != nil {
		return err
	}
	state, err := r.FreshState(ctx, group)
	if err != nil {
		return err
	}
	return r.Journal.Note(ctx, GroupRecord, name, plan.Drain, groupBefore{group.Managed, state.Size, state.Suspended, state.WarmPool})
}

func doDrain(ctx context.Context, r *run.Run, step plan.Step) error {
	for _, name := range step.Groups {
		if err := recordGroup(ctx, r, name); err != nil {
			return err
		}
		if err := warnOfOwner(r, name); err != nil {
			return err
		}
	}
	fleet, err := newGroupFleet(ctx, r, step.Groups)
	if err != nil {
		return err
	}
	if err := move.Drain(ctx, r, "the groups' nodes", fleet); err != nil {
		return err
	}
	return restoreZones(ctx, r)
}

func groupsAtFloor(ctx context.Context, r *run.Run, view *cluster.View, step plan.Step) ([]run.Obstacle, error) {
	members, err := cordonRecorded(ctx, r, view)
	if err != nil {
		return nil, err
	}
	var obstacles []run.Obstacle
	for _, name := range step.Groups {
		group, _ := r.Group(name)
		if len(members[name]) == 0 {
			continue
		}
		state, err := r.State(ctx, group)
		if err != nil {
			return nil, err
		}
		for _, node := range members[name] {
			switch {
			case !state.Has(nodegroup.InstanceID(node)):
				obstacles = append(obstacles, run.Obstacle{
					What: "node " + node.Name + " is being terminated", Fix: "look at the lifecycle hooks of group " + name,
					Until: r.HookedUntil(ctx, state),
				})
			case state.Desired > group.Floor || len(view.PodsToMove(node.Name)) > 0:
				return nil, &run.Blocked{Summary: "group " + name + " has grown since it was drained", Obstacles: []run.Obstacle{{
					What: "it has the node " + node.Name, Fix: "stop whatever grows it, such as a scheduled action",
				}}}
			}
		}
	}
	return obstacles, nil
}
