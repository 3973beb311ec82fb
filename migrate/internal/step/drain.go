package step

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/drain"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

// GroupRecord says that a group is being drained, and holds what it was before.
const GroupRecord = "group"

type groupBefore struct {
	Managed bool `json:"managed"`
	groups.Size
	// Suspended holds the processes that were suspended already, and stay so.
	Suspended []string `json:"suspended,omitempty"`
}

// AZRebalance would answer each termination by killing a busy node in another
// zone. Launch is suspended only where replacements cannot be tainted.
const azRebalance, launch = "AZRebalance", "Launch"

var drainGroups = Kind{
	Diff: diffDrain,
	Do: func(ctx context.Context, r *run.Run, step plan.Step) error {
		for _, name := range step.Groups {
			if err := drainGroup(ctx, r, name); err != nil {
				return err
			}
		}
		return nil
	},
	Done: groupsAtFloor,
	Missed: func(r *run.Run, step plan.Step) bool {
		return slices.ContainsFunc(step.Groups, func(name string) bool { _, drained := r.Journal.Get(GroupRecord, name); return !drained })
	},
	Undo: undoDrain,
}

func processesToSuspend(group plan.Group) []string {
	if hasStandby(group) && !group.Managed {
		return []string{azRebalance, launch}
	}
	return []string{azRebalance}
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
		if state.Gone {
			continue
		}
		change, err := update(finding.GroupSubject(name), shown{state.Size, state.Suspended, state.Standby}, shown{
			groups.Size{Min: min(state.Min, group.Floor), Max: state.Max, Desired: min(state.Desired, group.Floor)},
			lo.Union(state.Suspended, processesToSuspend(group)), state.Standby || hasStandby(group) && group.Managed,
		})
		if err != nil {
			return nil, err
		}
		leaving, _ := splitHome(w.view, group, w.members[name])
		pods := w.unshiftedPods(leaving)
		change.Verb = "drain"
		change.Note = "terminates " + run.Count(int(max(0, state.Desired-group.Floor)), "instance") + " once empty"
		if pods > 0 {
			change.Note = "restarts " + run.Count(pods, "pod") + " on Karpenter's nodes, and " + change.Note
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
	return r.Journal.Note(ctx, GroupRecord, name, plan.Drain, groupBefore{group.Managed, state.Size, state.Suspended})
}

func drainGroup(ctx context.Context, r *run.Run, name string) error {
	if err := recordGroup(ctx, r, name); err != nil {
		return err
	}
	group, _ := r.Group(name)
	if err := readyToShrink(ctx, r, group); err != nil {
		return err
	}
	emptied := map[string]bool{}
	for {
		err := drain.Empty(ctx, r, drain.Nodes{
			Name: "group " + name,
			List: func(view *cluster.View) ([]*corev1.Node, error) {
				leaving, err := cordonRecorded(ctx, r, view)
				return leaving[name], err
			},
			Emptied: func(node *corev1.Node) error {
				emptied[node.Name] = true
				return retireNode(ctx, r, group, node)
			},
		})
		if err != nil {
			return err
		}
		if more, err := awaitStragglers(ctx, r, group, emptied); err != nil || !more {
			return err
		}
	}
}

// readyToShrink makes it safe, and possible, to take single instances out of the group.
func readyToShrink(ctx context.Context, r *run.Run, group plan.Group) error {
	processes := processesToSuspend(group)
	err := r.ChangeGroup(ctx, group, "suspend "+strings.Join(processes, " and "),
		func(s groups.State) bool { return lo.Every(s.Suspended, processes) },
		func(s groups.State) error { return r.Groups.Suspend(ctx, s, processes) })
	if err == nil && hasStandby(group) && group.Managed {
		err = r.ChangeGroup(ctx, group, "add the standby taint",
			func(s groups.State) bool { return s.Standby && !s.Updating },
			func(s groups.State) error { return r.Groups.SetStandby(ctx, s, true) })
	}
	if err != nil {
		return err
	}
	return r.ChangeGroup(ctx, group, fmt.Sprintf("lower the minimum size to %d", group.Floor),
		func(s groups.State) bool { return s.Min <= group.Floor && !s.Updating },
		func(s groups.State) error { return r.Groups.Resize(ctx, s, &group.Floor, nil) })
}

// retireNode terminates an empty node's instance, unless the group is down to its floor.
func retireNode(ctx context.Context, r *run.Run, group plan.Group, node *corev1.Node) error {
	instance, stays := nodegroup.InstanceID(node), false
	err := r.ChangeGroup(ctx, group, "terminate the empty instance "+instance,
		func(s groups.State) bool { stays = s.Has(instance); return !stays || s.Desired <= group.Floor },
		func(s groups.State) error { return r.Groups.Terminate(ctx, s, instance) })
	if err != nil || !stays {
		return err
	}
	return r.Cluster.ChangeNode(ctx, node.Name, func(node *corev1.Node) { delete(node.Annotations, cluster.EvictingMark) })
}

// awaitStragglers waits while the group is above its floor with no node to drain,
// as when an instance is booting. It reports whether such a node has appeared.
func awaitStragglers(ctx context.Context, r *run.Run, group plan.Group, emptied map[string]bool) (more bool, err error) {
	err = r.Await(ctx, "group "+group.Name, func(view *cluster.View) ([]run.Obstacle, error) {
		nodes, state, err := r.Staying(ctx, view, group)
		if err != nil {
			return nil, err
		}
		leaving, _ := splitHome(view, group, nodes)
		more = slices.ContainsFunc(leaving, func(node *corev1.Node) bool { return !emptied[node.Name] || state.Desired > group.Floor })
		if more || state.Desired <= group.Floor {
			return nil, nil
		}
		if len(state.Live) == 0 && group.Floor == 0 {
			// Launches that fail leave a wish for instances and none to terminate. With none, shrinking kills nothing.
			return nil, r.ChangeGroup(ctx, group, "lower the desired size to 0",
				func(s groups.State) bool { more = len(s.Live) > 0; return more || s.Desired == 0 },
				func(s groups.State) error { return r.Groups.Resize(ctx, s, nil, &group.Floor) })
		}
		return []run.Obstacle{{
			What: fmt.Sprintf("group %s wants %d instances, and only %d are nodes", group.Name, state.Desired, len(nodes)),
			Fix:  "terminate the instances that never join the cluster, lowering the desired size with them",
		}}, nil
	})
	return more, err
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
				})
			case state.Desired > group.Floor || len(view.Tenants(node.Name)) > 0:
				return nil, &run.Blocked{Summary: "group " + name + " has grown since it was drained", Obstacles: []run.Obstacle{{
					What: "it has the node " + node.Name, Fix: "stop whatever grows it, such as a scheduled action",
				}}}
			}
		}
	}
	return obstacles, nil
}
