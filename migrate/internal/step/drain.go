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

// drained is a group that a rollback restores.
type drained struct {
	plan.Group
	was groupBefore
}

func undoDrain(r *run.Run, to Target) ([]Action, error) {
	records := to.records(r.Journal, GroupRecord)
	all := make([]drained, len(records))
	var changes []plan.Change
	for i, record := range records {
		if err := record.Decode(&all[i].was); err != nil {
			return nil, err
		}
		was := all[i].was
		all[i].Group = plan.Group{Name: record.Subject, Managed: was.Managed}
		note := fmt.Sprintf("minimum back to %d, and at least %s", was.Min, run.Count(int(was.Desired), "node"))
		changes = append(changes, noted("update", note, finding.GroupSubject(record.Subject))...)
	}
	each := func(do func(context.Context, *run.Run, drained) error) func(context.Context) error {
		return func(ctx context.Context) error {
			for _, group := range all {
				if err := do(ctx, r, group); err != nil {
					return err
				}
			}
			return nil
		}
	}
	// Any rollback that moves pods holds the groups' nodes, drained or not.
	release := Action{stage: releaseGroups, Do: func(ctx context.Context) error {
		view, err := r.Cluster.View(ctx)
		if err == nil {
			err = r.Cluster.Release(ctx, view.Nodes)
		}
		if err == nil {
			err = each(func(ctx context.Context, r *run.Run, group drained) error { return resume(ctx, r, group, azRebalance) })(ctx)
		}
		if err != nil {
			return err
		}
		return r.Journal.Remove(ctx, records...)
	}}
	if len(all) == 0 {
		return []Action{release}, nil
	}
	return []Action{
		{stage: liftStandby, Do: each(liftStandbyOf)},
		{stage: restoreGroups, Summary: "Restore the size of " + run.Count(len(all), "group"), Changes: changes, Do: each(restoreSize)},
		{stage: uncordonGroups, Summary: "Wait for their nodes, and uncordon them", Do: func(ctx context.Context) error { return reopen(ctx, r, all) }},
		release,
	}, nil
}

func liftStandbyOf(ctx context.Context, r *run.Run, group drained) error {
	if !group.Managed {
		return resume(ctx, r, group, launch)
	}
	return r.ChangeGroup(ctx, group.Group, "remove the standby taint",
		func(s groups.State) bool { return !s.Standby && !s.Updating },
		func(s groups.State) error { return r.Groups.SetStandby(ctx, s, false) })
}

func resume(ctx context.Context, r *run.Run, group drained, process string) error {
	return r.ChangeGroup(ctx, group.Group, "resume "+process,
		func(s groups.State) bool {
			return !lo.Contains(s.Suspended, process) || lo.Contains(group.was.Suspended, process)
		},
		func(s groups.State) error { return r.Groups.Resume(ctx, s, []string{process}) })
}

// restoreSize only ever raises a size, so what others have raised meanwhile stays. The maximum was never changed.
func restoreSize(ctx context.Context, r *run.Run, group drained) error {
	wanted := func(s groups.State) (minimum, desired int32) {
		return min(s.Max, max(s.Min, group.was.Min)), min(s.Max, max(s.Desired, group.was.Desired))
	}
	return r.ChangeGroup(ctx, group.Group, "restore the size",
		func(s groups.State) bool {
			minimum, desired := wanted(s)
			return s.Min == minimum && s.Desired == desired && !s.Updating
		},
		func(s groups.State) error {
			minimum, desired := wanted(s)
			return r.Groups.Resize(ctx, s, &minimum, &desired)
		})
}

// reopen uncordons the groups' nodes and waits until they are all ready. A node
// whose instance is being terminated stays cordoned, or pods would land on it.
func reopen(ctx context.Context, r *run.Run, all []drained) error {
	return r.Await(ctx, "the groups' nodes", func(view *cluster.View) ([]run.Obstacle, error) {
		var obstacles []run.Obstacle
		for _, group := range all {
			nodes, state, err := r.Staying(ctx, view, group.Group)
			if err != nil {
				return nil, err
			}
			if state.Gone {
				return nil, fmt.Errorf("group %s no longer exists, so pods cannot go back to it; create it again", group.Name)
			}
			if err := r.Cluster.Hold(ctx, nodes); err != nil {
				return nil, err
			}
			if err := r.Cluster.Uncordon(ctx, nodes); err != nil {
				return nil, err
			}
			if ready := lo.CountBy(nodes, cluster.IsReady); ready < int(state.Desired) {
				obstacles = append(obstacles, run.Obstacle{
					What:   fmt.Sprintf("group %s has %d of %d nodes ready", group.Name, ready, state.Desired),
					Fix:    "look at the group's health and scaling activities in AWS",
					Weight: int(state.Desired) - ready,
					Detail: func(context.Context) string { return strings.Join(state.Issues, ". ") },
				})
			}
		}
		return obstacles, nil
	})
}
