package capacity

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const (
	// schedulerLag is how long the scheduler gets to use a group's new nodes before it grows again.
	schedulerLag = 3 * time.Second
	// autoscalerLag is how long Cluster Autoscaler gets to grow a group before the operator is told that it has not.
	autoscalerLag = 3 * time.Minute
)

// growGroups adds nodes to the groups for placeholders that wait for one. It acts only in a rollback,
// and leaves to Cluster Autoscaler the groups that it scales.
func (c *Reserver) growGroups(ctx context.Context, view *cluster.View) error {
	if !c.run.Backward || !c.used {
		return nil
	}
	members, err := c.run.Members(ctx, view)
	if err != nil {
		return err
	}
	waiting := map[string][]*corev1.Pod{}
	for _, held := range c.held {
		pod := view.Placeholders[held.pod.Name]
		if _, toGroups := held.pod.Annotations[leavingAnnotation]; !toGroups || pod == nil || !cluster.IsUnschedulable(pod) {
			continue
		}
		name, err := c.groupFor(ctx, pod, members)
		if err != nil {
			return err
		}
		waiting[name] = append(waiting[name], pod)
	}
	for _, group := range c.run.Plan.Groups {
		if !c.run.Round.Moves(group.Name) {
			continue
		}
		if err := c.run.Cluster.Hold(ctx, members[group.Name]); err != nil {
			return err
		}
		if err := c.grow(ctx, view, group, waiting[group.Name]); err != nil {
			return err
		}
	}
	return nil
}

// groupFor picks a group that can still grow and whose nodes would take the pod:
// for choice the one that its pool was made from.
func (c *Reserver) groupFor(ctx context.Context, pod *corev1.Pod, members map[string][]*corev1.Node) (string, error) {
	chosen := ""
	for _, group := range c.run.Plan.Groups {
		origin := slices.Contains(group.Pools, pod.Annotations[leavingAnnotation])
		nodes := members[group.Name]
		if !c.run.Round.Moves(group.Name) || chosen != "" && !origin {
			continue
		}
		if !suitsGroup(group, nodes, pod) {
			continue
		}
		state, err := c.run.State(ctx, group)
		if err != nil {
			return "", err
		}
		if booting := lo.CountBy(nodes, cluster.IsReady) < int(state.Desired); booting || state.Desired < state.Max {
			chosen = group.Name
		}
	}
	return chosen, nil
}

func suitsInSomeZone(node *corev1.Node, pod *corev1.Pod) bool {
	sibling := &corev1.Node{ObjectMeta: node.ObjectMeta}
	sibling.Labels = lo.OmitByKeys(node.Labels, []string{corev1.LabelHostname})
	if zone := requiredValues(pod, corev1.LabelTopologyZone); zone != "" {
		sibling.Labels[corev1.LabelTopologyZone] = zone
	}
	return cluster.Selects(&pod.Spec, sibling) && (!cluster.IsReady(node) || workload.Tolerates(&pod.Spec, node.Spec.Taints...))
}

func (c *Reserver) grow(ctx context.Context, view *cluster.View, group plan.Group, waiting []*corev1.Pod) error {
	if len(waiting) == 0 {
		delete(c.settled, group.Name)
		return nil
	}
	nodes, state, err := c.run.Staying(ctx, view, group)
	if err != nil || lo.CountBy(nodes, cluster.IsReady) < int(state.Desired) {
		delete(c.settled, group.Name)
		return err
	}
	if _, found := c.settled[group.Name]; !found {
		c.settled[group.Name] = time.Now()
	}
	autoscaled := run.Autoscaled(view, state)
	if time.Since(c.settled[group.Name]) < lo.Ternary(autoscaled, autoscalerLag, schedulerLag) {
		return nil
	}
	delete(c.settled, group.Name)
	if autoscaled {
		c.run.Warn("Cluster Autoscaler has not grown group %s for the placeholders that wait; look at its log and its limits, "+
			"or scale it to 0 until the pods are back, and the group will be grown without it", group.Name)
		return nil
	}
	// Someone may have just grown it too, and a lower size would undo that.
	fresh, err := c.run.FreshState(ctx, group)
	desired := min(state.Max, state.Desired+nodesFor(waiting, nodes))
	if err != nil || fresh.Desired != state.Desired || desired <= state.Desired {
		return err
	}
	switch err := c.run.Groups.Resize(ctx, fresh, nil, &desired); {
	case err == nil:
		c.run.Say("growing group %s from %d to %d nodes", group.Name, state.Desired, desired)
	case !errors.Is(err, groups.ErrBusy):
		return err
	}
	_, err = c.run.FreshState(ctx, group)
	return err
}

// nodesFor is the fewest nodes like these that could hold the pods. If it is too few, the group grows again.
func nodesFor(pods []*corev1.Pod, like []*corev1.Node) int32 {
	if len(like) == 0 {
		return 1
	}
	return max(1, int32(math.Ceil(shareOf(like[0], pods...))))
}

// shareOf is how much of the node the pods would take, in the resource of which they take most.
func shareOf(node *corev1.Node, pods ...*corev1.Pod) (share float64) {
	total := map[corev1.ResourceName]float64{}
	for _, pod := range pods {
		for name, request := range requirementsOf(pod).Requests {
			total[name] += request.AsApproximateFloat64()
		}
	}
	for name, allocatable := range node.Status.Allocatable {
		if !allocatable.IsZero() {
			share = max(share, total[name]/allocatable.AsApproximateFloat64())
		}
	}
	return share
}
