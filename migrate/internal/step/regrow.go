package step

import (
	"context"
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// drained is a group that a rollback restores.
type drained struct {
	plan.Group
	was groupBefore
}

// stillToEmpty leaves out the groups of other rounds, those that are deleted, and Karpenter's home once the round is retired.
func stillToEmpty(w *World, _ string, step plan.Step) (plan.Step, bool) {
	step.Groups = lo.Filter(step.Groups, func(name string, _ int) bool {
		deleted := w.groups[name].Gone || w.groups[name].Deleting
		return w.round.Moves(name) && !deleted && !handedBack(w.round, w.group(name))
	})
	return step, len(step.Groups) > 0
}

func undoDrain(r *run.Run, to Target) ([]Action, error) {
	records := to.Records(r.Journal, GroupRecord)
	all := make([]drained, len(records))
	var changes []plan.Change
	for i, record := range records {
		if err := record.Decode(&all[i].was); err != nil {
			return nil, err
		}
		was := all[i].was
		all[i].Group = plan.Group{Name: record.Subject, Managed: was.Managed}
		note := fmt.Sprintf("minimum back to %d, and at least %s", was.Min, wording.Count(was.Desired, "node"))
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
		{stage: restoreGroups, Summary: "Restore the size of " + wording.Count(len(all), "group"), Changes: changes, Do: each(restoreSize)},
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
