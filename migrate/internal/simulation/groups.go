package simulation

import (
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

type update = eks.UpdateNodegroupConfigInput

var effects = map[ekstypes.TaintEffect]corev1.TaintEffect{
	ekstypes.TaintEffectNoSchedule:       corev1.TaintEffectNoSchedule,
	ekstypes.TaintEffectPreferNoSchedule: corev1.TaintEffectPreferNoSchedule,
	ekstypes.TaintEffectNoExecute:        corev1.TaintEffectNoExecute,
}

func nodeTaints(taints []ekstypes.Taint) []corev1.Taint {
	return lo.Map(taints, func(t ekstypes.Taint, _ int) corev1.Taint {
		return corev1.Taint{Key: *t.Key, Value: aws.ToString(t.Value), Effect: effects[t.Effect]}
	})
}

// first returns the first item that passes the test, or nil.
func first[T any](items []T, test func(*T) bool) *T {
	for i := range items {
		if test(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

func asgNamed(groups []asgtypes.AutoScalingGroup, name string) *asgtypes.AutoScalingGroup {
	return first(groups, func(asg *asgtypes.AutoScalingGroup) bool { return *asg.AutoScalingGroupName == name })
}

func (c *Cluster) asgOf(group *ekstypes.Nodegroup) *asgtypes.AutoScalingGroup {
	return asgNamed(c.aws.AutoScalingGroups, *group.Resources.AutoScalingGroups[0].Name)
}

func nodeOfInstance(nodes []*corev1.Node, instance asgtypes.Instance) *corev1.Node {
	node, _ := lo.Find(nodes, func(node *corev1.Node) bool { return path.Base(node.Spec.ProviderID) == *instance.InstanceId })
	return node
}

func staying(asg *asgtypes.AutoScalingGroup) []asgtypes.Instance {
	return lo.Filter(asg.Instances, func(i asgtypes.Instance, _ int) bool { return i.LifecycleState != asgtypes.LifecycleStateTerminating })
}

func setLifecycle(asg *asgtypes.AutoScalingGroup, id string, state asgtypes.LifecycleState) {
	asg.Instances = slices.Clone(asg.Instances)
	first(asg.Instances, func(i *asgtypes.Instance) bool { return *i.InstanceId == id }).LifecycleState = state
}

func deleteASG(asg *asgtypes.AutoScalingGroup) {
	asg.Status, asg.MinSize, asg.DesiredCapacity = aws.String("Delete in progress"), aws.Int32(0), aws.Int32(0)
}

// runEKS makes each accepted update a while later, even if the sizes have changed meanwhile.
func (c *Cluster) runEKS() {
	for i := range c.aws.Nodegroups {
		group := &c.aws.Nodegroups[i]
		asg := c.asgOf(group)
		if u, accepted := c.updates[*group.NodegroupName]; accepted && c.waited("update", *group.NodegroupName, eksUpdate) {
			delete(c.updates, *group.NodegroupName)
			group.Status = ekstypes.NodegroupStatusActive
			if sizes := u.ScalingConfig; sizes != nil {
				resize(asg, sizes.MinSize, sizes.MaxSize, sizes.DesiredSize)
			}
			if u.Taints != nil {
				c.retaint(group, u.Taints)
			}
		}
		group.ScalingConfig = &ekstypes.NodegroupScalingConfig{MinSize: asg.MinSize, MaxSize: asg.MaxSize, DesiredSize: asg.DesiredCapacity}
	}
}

func (c *Cluster) retaint(group *ekstypes.Nodegroup, change *ekstypes.UpdateTaintsPayload) {
	keys := lo.Map(slices.Concat(change.RemoveTaints, change.AddOrUpdateTaints), func(t ekstypes.Taint, _ int) string { return *t.Key })
	others := lo.Reject(group.Taints, func(t ekstypes.Taint, _ int) bool { return slices.Contains(keys, *t.Key) })
	group.Taints = append(others, change.AddOrUpdateTaints...)
	for _, instance := range c.asgOf(group).Instances {
		if node := nodeOfInstance(all[*corev1.Node](c), instance); node != nil {
			edit(c, node, func(node *corev1.Node) {
				kept := slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(keys, t.Key) })
				node.Spec.Taints = append(kept, nodeTaints(change.AddOrUpdateTaints)...)
			})
		}
	}
}

func (c *Cluster) runAutoScaling() {
	for i := range c.aws.AutoScalingGroups {
		asg := &c.aws.AutoScalingGroups[i]
		launches := !slices.ContainsFunc(asg.SuspendedProcesses, func(p asgtypes.SuspendedProcess) bool { return *p.ProcessName == "Launch" })
		for launches && len(staying(asg)) < int(*asg.DesiredCapacity) {
			instance := asgNamed(c.source.AWS.AutoScalingGroups, *asg.AutoScalingGroupName).Instances[0]
			instance.InstanceId, instance.AvailabilityZone = aws.String("i-"+c.unique()), aws.String(emptiestZone(asg))
			instance.LifecycleState = asgtypes.LifecycleStatePending
			asg.Instances = append(slices.Clip(asg.Instances), instance)
		}
		// Shrinking takes the oldest instances, whatever they run.
		for _, instance := range lo.DropRight(staying(asg), int(*asg.DesiredCapacity)) {
			setLifecycle(asg, *instance.InstanceId, asgtypes.LifecycleStateTerminating)
		}
		for _, instance := range asg.Instances {
			switch id := *instance.InstanceId; {
			case instance.LifecycleState == asgtypes.LifecycleStatePending && c.waited("boot", id, instanceBoot):
				setLifecycle(asg, id, asgtypes.LifecycleStateInService)
				c.register(c.nodeLike(asg, id, *instance.AvailabilityZone))
			case instance.LifecycleState == asgtypes.LifecycleStateTerminating && c.waited("stop", id, instanceStop):
				asg.Instances = lo.Without(asg.Instances, instance)
				if node := nodeOfInstance(all[*corev1.Node](c), instance); node != nil {
					c.remove(node)
				}
			}
		}
	}
	c.aws.AutoScalingGroups = slices.DeleteFunc(c.aws.AutoScalingGroups, func(asg asgtypes.AutoScalingGroup) bool {
		return asg.Status != nil && len(asg.Instances) == 0
	})
	c.aws.Nodegroups = slices.DeleteFunc(c.aws.Nodegroups, func(group ekstypes.Nodegroup) bool { return c.asgOf(&group) == nil })
}

func emptiestZone(asg *asgtypes.AutoScalingGroup) string {
	inZone := lo.CountValuesBy(staying(asg), func(i asgtypes.Instance) string { return *i.AvailabilityZone })
	return slices.MinFunc(asg.AvailabilityZones, func(a, b string) int { return inZone[a] - inZone[b] })
}

// nodeLike returns the node that a new instance of the group becomes.
func (c *Cluster) nodeLike(asg *asgtypes.AutoScalingGroup, id, zone string) *corev1.Node {
	model := nodeOfInstance(c.source.Kubernetes.Nodes, asgNamed(c.source.AWS.AutoScalingGroups, *asg.AutoScalingGroupName).Instances[0])
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: id, Labels: labels.Merge(model.Labels, labels.Set{corev1.LabelHostname: id, corev1.LabelTopologyZone: zone})},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///" + zone + "/" + id, Taints: model.Spec.Taints},
		Status:     corev1.NodeStatus{Capacity: model.Status.Capacity, Allocatable: model.Status.Allocatable},
	}
	if group := first(c.aws.Nodegroups, func(group *ekstypes.Nodegroup) bool { return c.asgOf(group) == asg }); group != nil {
		node.Spec.Taints = nodeTaints(group.Taints)
	}
	return node
}

// runAutoscaler is Cluster Autoscaler. It grows a group by one node at a time, and shrinks none.
func (c *Cluster) runAutoscaler() {
	autoscaler := c.running("cluster-autoscaler")
	if autoscaler == nil {
		return
	}
	flags := strings.Join(slices.Concat(autoscaler.Spec.Containers[0].Command, autoscaler.Spec.Containers[0].Args), " ") + " "
	for _, pod := range c.pending() {
		if !c.waited("scan", string(pod.UID), autoscalerLag) {
			continue
		}
		for i := range c.aws.AutoScalingGroups {
			asg := &c.aws.AutoScalingGroups[i]
			managed := strings.Contains(flags, "--node-group-auto-discovery") || strings.Contains(flags, ":"+*asg.AutoScalingGroupName+" ")
			if !managed || place(pod, []*host{c.planned(c.nodeLike(asg, "next", emptiestZone(asg)))}, c.hosts()) == nil {
				continue
			}
			up := lo.CountBy(staying(asg), func(instance asgtypes.Instance) bool {
				node := nodeOfInstance(all[*corev1.Node](c), instance)
				return node != nil && isNodeReady(node)
			})
			if up < int(*asg.DesiredCapacity) {
				break
			}
			if *asg.DesiredCapacity < *asg.MaxSize {
				asg.DesiredCapacity = aws.Int32(*asg.DesiredCapacity + 1)
				c.runAutoScaling()
				break
			}
		}
	}
}
