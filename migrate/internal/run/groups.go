package run

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const (
	describeEvery  = 2 * time.Second
	describeAtOnce = 8
)

type groupState struct {
	groups.State
	read time.Time
}

// Group returns the named group of the plan.
func (r *Run) Group(name string) (plan.Group, error) {
	i := slices.IndexFunc(r.Plan.Groups, func(g plan.Group) bool { return g.Name == name })
	if i < 0 {
		return plan.Group{}, fmt.Errorf("the plan has a step for the group %s, but no such group", name)
	}
	return r.Plan.Groups[i], nil
}

// State returns the group as AWS had it a moment ago.
func (r *Run) State(ctx context.Context, group plan.Group) (groups.State, error) {
	if known, found := r.states[group.Name]; found && time.Since(known.read) < describeEvery {
		return known.State, nil
	}
	return r.FreshState(ctx, group)
}

// FreshState reads the group from AWS.
func (r *Run) FreshState(ctx context.Context, group plan.Group) (groups.State, error) {
	err := r.describe(ctx, []plan.Group{group})
	return r.states[group.Name].State, err
}

// Refresh reads every group of the plan from AWS.
func (r *Run) Refresh(ctx context.Context) error { return r.describe(ctx, r.Plan.Groups) }

func (r *Run) describe(ctx context.Context, wanted []plan.Group) error {
	states := make([]groups.State, len(wanted))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(describeAtOnce)
	for i, group := range wanted {
		calls.Go(func() (err error) {
			states[i], err = r.Groups.Describe(ctx, group)
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	if r.states == nil {
		r.states, r.groupOf = map[string]groupState{}, map[string]string{}
	}
	for _, state := range states {
		r.states[state.Name] = groupState{state, time.Now()}
		for _, instance := range slices.Concat(state.Live, state.Leaving) {
			r.groupOf[instance] = state.Name
		}
	}
	return nil
}

// Members returns the nodes of each of the plan's groups. A node's group comes
// from its instance, since Karpenter's nodes may carry a group's label.
func (r *Run) Members(ctx context.Context, view *cluster.View) (map[string][]*corev1.Node, error) {
	old := view.NodesWhere(func(node *corev1.Node) bool { return cluster.PoolOf(node) == "" && nodegroup.InstanceID(node) != "" })
	unseen := func(node *corev1.Node) bool { _, seen := r.groupOf[nodegroup.InstanceID(node)]; return !seen }
	if r.states == nil || slices.ContainsFunc(old, unseen) {
		if err := r.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	members := map[string][]*corev1.Node{}
	for _, node := range old {
		if unseen(node) {
			r.groupOf[nodegroup.InstanceID(node)] = ""
		}
		if group := r.groupOf[nodegroup.InstanceID(node)]; group != "" {
			members[group] = append(members[group], node)
		}
	}
	return members, nil
}

// GroupOf returns the group that Members last found the node in.
func (r *Run) GroupOf(node *corev1.Node) string { return r.groupOf[nodegroup.InstanceID(node)] }

// Staying returns the group's nodes whose instances are not being terminated.
func (r *Run) Staying(ctx context.Context, view *cluster.View, group plan.Group) ([]*corev1.Node, groups.State, error) {
	members, err := r.Members(ctx, view)
	if err != nil {
		return nil, groups.State{}, err
	}
	state, err := r.State(ctx, group)
	return slices.DeleteFunc(members[group.Name], func(node *corev1.Node) bool { return !state.Has(nodegroup.InstanceID(node)) }), state, err
}
