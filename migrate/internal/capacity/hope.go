package capacity

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/shell"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// growth is how far the groups have got, in nodes asked for and nodes ready.
type growth struct {
	nodes         int
	rose, checked time.Time
}

// Hopeless names a need that has long had no room on the groups, while none of them grew. A rollback gives it up, since
// its placeholder would keep every other pod waiting. While a group could still grow for it, that takes most of the timeout.
func (c *Reserver) Hopeless(ctx context.Context, view *cluster.View, need Need) (run.Obstacle, bool, error) {
	if !c.Roomless(view, need) {
		return run.Obstacle{}, false, nil
	}
	held, err := c.held[need.key()], c.noteGrowth(ctx, view)
	waited := time.Since(lo.Latest(held.created, c.growth.rose))
	if err != nil || waited < max(c.run.Patience(), 3*noRoomAfter) {
		return run.Obstacle{}, false, err
	}
	obstacle, err := c.whyNoGrowth(ctx, view, view.Placeholders[held.pod.Name], need)
	obstacle.What = "no node of a group has room for pod " + cluster.PodName(need.Pod) + ", and " + obstacle.What
	return obstacle, err == nil && (obstacle.Lasting || waited >= c.run.Timeout-c.run.Patience()), err
}

// Roomless reports whether, in a rollback, the scheduler has found no node of a group for the need's placeholder.
func (c *Reserver) Roomless(view *cluster.View, need Need) bool {
	held, found := c.held[need.key()]
	if !found || !c.run.Backward || !workload.AvoidsKarpenter(&held.pod.Spec) {
		return false
	}
	placeholder := view.Placeholders[held.pod.Name]
	return placeholder != nil && cluster.IsUnschedulable(placeholder)
}

func (c *Reserver) noteGrowth(ctx context.Context, view *cluster.View) error {
	if time.Since(c.growth.checked) < time.Second {
		return nil
	}
	total := 0
	for _, group := range c.run.Plan.Groups {
		nodes, state, err := c.run.Staying(ctx, view, group)
		if err != nil {
			return err
		}
		total += int(state.Desired) + lo.CountBy(nodes, cluster.IsReady)
	}
	if c.growth.checked = time.Now(); total > c.growth.nodes {
		c.growth.nodes, c.growth.rose = total, time.Now()
	}
	return nil
}

// whyNoGrowth says why no node has come for the placeholder. The obstacle is lasting unless one still may.
func (c *Reserver) whyNoGrowth(ctx context.Context, view *cluster.View, placeholder *corev1.Pod, need Need) (run.Obstacle, error) {
	obstacle := run.Obstacle{
		What:    "no group that can grow would take it: its placeholder " + cluster.Trouble(placeholder),
		Fix:     "make room on a group, or change what it asks of a node with " + run.Kubectl(need.Workload.Ref, "edit"),
		Lasting: true,
	}
	for _, group := range c.run.Plan.Groups {
		nodes, state, err := c.run.Staying(ctx, view, group)
		if err != nil {
			return obstacle, err
		}
		switch ready, autoscaled := lo.CountBy(nodes, cluster.IsReady), run.Autoscaled(view, state); {
		case !autoscaled && !c.run.Round.Moves(group.Name), !suitsGroup(group, nodes, placeholder):
		case ready < int(state.Desired):
			return run.Obstacle{
				What: fmt.Sprintf("group %s has only %d of %d nodes ready", group.Name, ready, state.Desired),
				Fix:  "fix what " + c.aws("autoscaling", "describe-scaling-activities", "--auto-scaling-group-name", state.ASG) + " shows",
			}, nil
		case state.Desired >= state.Max:
			// The pools' nodes are like the group's, so as many again will do.
			more := len(view.NodesWhere(func(node *corev1.Node) bool { return slices.Contains(group.Pools, cluster.PoolOf(node)) }))
			obstacle.What = fmt.Sprintf("group %s is at its maximum of %d", group.Name, state.Max)
			obstacle.Fix = "raise the maximum size with " + c.raisingMaximum(state, int(state.Max)+max(1, more))
		case autoscaled:
			return run.Obstacle{
				What: fmt.Sprintf("Cluster Autoscaler has not grown group %s, which has %d nodes and may have %d", group.Name, state.Desired, state.Max),
				Fix:  "fix what " + autoscalerLog(view) + " shows, or scale it to 0 until the pods are back",
			}, nil
		default:
			return run.Obstacle{What: "AWS has not let group " + group.Name + " grow", Fix: "let the group's update finish"}, nil
		}
	}
	return obstacle, nil
}

// suitsGroup reports whether a new node of the group would take the pod. An empty group has no node to judge by, so it suits only its own pods.
func suitsGroup(group plan.Group, nodes []*corev1.Node, pod *corev1.Pod) bool {
	if len(nodes) == 0 {
		return slices.Contains(group.Pools, pod.Annotations[leavingAnnotation])
	}
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return suitsInSomeZone(node, pod) && shareOf(node, pod) <= 1 })
}

func (c *Reserver) raisingMaximum(group groups.State, size int) string {
	if group.Managed {
		return c.aws("eks", "update-nodegroup-config", "--cluster-name", c.run.Plan.Cluster.Name, "--nodegroup-name", group.Name,
			"--scaling-config", fmt.Sprint("maxSize=", size))
	}
	return c.aws("autoscaling", "update-auto-scaling-group", "--auto-scaling-group-name", group.ASG, "--max-size", fmt.Sprint(size))
}

// aws spells, in backquotes, a command that the operator can paste.
func (c *Reserver) aws(args ...string) string {
	if region := c.run.Plan.Cluster.Region; region != "" {
		args = append(args, "--region", region)
	}
	return "`aws " + shell.Command(args...) + "`"
}

func autoscalerLog(view *cluster.View) string {
	ca, _ := autoscaler.Find(view.Deployments, nil) // Without it the advice only says less.
	if ca == nil {
		return "its log"
	}
	return run.Kubectl(workload.Ref{Kind: workload.Deployment, Namespace: ca.Namespace, Name: ca.Name}, "logs")
}
