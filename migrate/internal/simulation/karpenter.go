package simulation

import (
	"maps"
	"slices"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

func (c *Cluster) runKarpenter() {
	if c.running("karpenter/controller") == nil {
		return
	}
	for _, class := range all[*awsv1.EC2NodeClass](c) {
		inUse := slices.ContainsFunc(all[*karpv1.NodeClaim](c), func(claim *karpv1.NodeClaim) bool { return claim.Spec.NodeClassRef.Name == class.Name })
		if class.DeletionTimestamp != nil && !inUse {
			c.remove(class)
		} else if outdated(class.Status.Conditions, class) {
			edit(c, class, func(class *awsv1.EC2NodeClass) { class.Status.Conditions = readyAt(class) })
		}
	}
	for _, pool := range all[*karpv1.NodePool](c) {
		if outdated(pool.Status.Conditions, pool) && c.hasClass(pool) {
			edit(c, pool, func(pool *karpv1.NodePool) { pool.Status.Conditions = readyAt(pool) })
		}
	}
	for _, claim := range all[*karpv1.NodeClaim](c) {
		c.tend(claim)
	}
	c.provision()
}

func outdated(conditions []status.Condition, o object) bool {
	return len(conditions) == 0 || conditions[0].ObservedGeneration < o.GetGeneration()
}

func readyAt(o object) []status.Condition {
	return []status.Condition{{Type: status.ConditionReady, Status: metav1.ConditionTrue, ObservedGeneration: o.GetGeneration()}}
}

func (c *Cluster) hasClass(pool *karpv1.NodePool) bool {
	class := named[*awsv1.EC2NodeClass](c, "", pool.Spec.Template.Spec.NodeClassRef.Name)
	return class != nil && class.DeletionTimestamp == nil
}

func nodeOf(claim *karpv1.NodeClaim) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Name, Labels: labels.Merge(claim.Labels, labels.Set{corev1.LabelHostname: claim.Name})},
		Spec:       corev1.NodeSpec{ProviderID: claim.Status.ProviderID, Taints: claim.Spec.Taints},
		Status:     corev1.NodeStatus{Capacity: claim.Status.Capacity, Allocatable: claim.Status.Allocatable},
	}
}

func (c *Cluster) tenantsOf(node string) []*corev1.Pod {
	return slices.DeleteFunc(c.podsOn(node), func(pod *corev1.Pod) bool { return ownerKind(pod) == "DaemonSet" })
}

// tend takes a claim through its life.
func (c *Cluster) tend(claim *karpv1.NodeClaim) {
	node, pool := named[*corev1.Node](c, "", claim.Name), named[*karpv1.NodePool](c, "", claim.Labels[karpv1.NodePoolLabelKey])
	switch {
	case claim.DeletionTimestamp != nil:
		c.terminate(claim, node)
	case pool == nil:
		c.delete(claim, nil)
	case node == nil:
		if c.waited("boot", claim.Name, instanceBoot) {
			c.register(nodeOf(claim))
			edit(c, claim, func(claim *karpv1.NodeClaim) { claim.Status.NodeName = claim.Name })
		}
	case !isNodeReady(node):
	case len(claim.Status.Conditions) == 0:
		edit(c, node, func(node *corev1.Node) { node.Labels[karpv1.NodeInitializedLabelKey] = "true" })
		edit(c, claim, func(claim *karpv1.NodeClaim) { claim.Status.Conditions = readyAt(claim) })
	case removesEmptyNodes(pool) && len(c.tenantsOf(node.Name)) == 0:
		if c.waited("empty", claim.Name, *pool.Spec.Disruption.ConsolidateAfter.Duration) {
			c.delete(claim, nil)
		}
	}
}

func removesEmptyNodes(pool *karpv1.NodePool) bool {
	return pool.Spec.Disruption.ConsolidateAfter.Duration != nil && !slices.ContainsFunc(pool.Spec.Disruption.Budgets, func(b karpv1.Budget) bool {
		return b.Nodes == "0" && (len(b.Reasons) == 0 || slices.Contains(b.Reasons, karpv1.DisruptionReasonEmpty))
	})
}

// terminate evicts what is left on the node with no thought for capacity, as Karpenter does.
func (c *Cluster) terminate(claim *karpv1.NodeClaim, node *corev1.Node) {
	if node != nil && node.DeletionTimestamp == nil {
		node = edit(c, node, func(node *corev1.Node) {
			node.DeletionTimestamp, node.Spec.Taints = claim.DeletionTimestamp, append(node.Spec.Taints, karpv1.DisruptedNoScheduleTaint)
		})
	}
	tenants := c.tenantsOf(claim.Name)
	for _, pod := range tenants {
		if isLive(pod) {
			_ = c.evict(pod, metav1.DeleteOptions{}) // If a PDB refuses, the next pass tries again.
		}
	}
	if len(tenants) == 0 && c.waited("stop", claim.Name, instanceStop) {
		if node != nil {
			c.remove(node)
		}
		c.remove(claim)
	}
}

// provision launches a node for each pending pod that the launches under way cannot hold.
func (c *Cluster) provision() {
	pending := c.pending()
	if len(pending) == 0 {
		return
	}
	var coming []*host
	for _, claim := range all[*karpv1.NodeClaim](c) {
		if len(claim.Status.Conditions) == 0 && claim.DeletionTimestamp == nil {
			coming = append(coming, c.planned(nodeOf(claim)))
		}
	}
	existing := c.hosts()
	for _, pod := range pending {
		h := place(pod, coming, existing)
		if h == nil {
			if h = c.launchFor(pod, existing); h == nil {
				continue
			}
			coming = append(coming, h)
		}
		h.pods = append(h.pods, pod)
	}
}

func (c *Cluster) launchFor(pod *corev1.Pod, existing []*host) *host {
	for _, pool := range all[*karpv1.NodePool](c) {
		for _, claim := range c.offers(pool) {
			if h := c.planned(nodeOf(claim)); c.withinLimits(pool, claim) && place(pod, []*host{h}, existing) != nil {
				id := c.unique()
				claim.Name = pool.Name + "-" + id
				claim.Status.ProviderID = "aws:///" + claim.Labels[corev1.LabelTopologyZone] + "/i-" + id
				c.put(claim)
				h.Node = nodeOf(claim)
				return h
			}
		}
	}
	return nil
}

// offers returns a claim for each zone of the pool. Its size is that of a snapshot's node of the pool's first instance type.
func (c *Cluster) offers(pool *karpv1.NodePool) []*karpv1.NodeClaim {
	template := pool.Spec.Template
	nodeLabels := labels.Merge(template.Labels, labels.Set{karpv1.NodePoolLabelKey: pool.Name})
	var zones []string
	for _, requirement := range template.Spec.Requirements {
		if requirement.Operator == corev1.NodeSelectorOpIn {
			nodeLabels[requirement.Key] = requirement.Values[0]
		}
		if requirement.Key == corev1.LabelTopologyZone {
			zones = requirement.Values
		}
	}
	if len(zones) == 0 {
		for _, subnet := range c.aws.Subnets {
			zones = append(zones, *subnet.AvailabilityZone)
		}
	}
	at := slices.IndexFunc(c.source.Kubernetes.Nodes, func(node *corev1.Node) bool {
		return node.Labels[corev1.LabelInstanceTypeStable] == nodeLabels[corev1.LabelInstanceTypeStable]
	})
	if at < 0 || !c.hasClass(pool) {
		return nil
	}
	model := c.source.Kubernetes.Nodes[at]
	nodeLabels[corev1.LabelOSStable], nodeLabels[corev1.LabelArchStable] = model.Labels[corev1.LabelOSStable], model.Labels[corev1.LabelArchStable]
	var claims []*karpv1.NodeClaim
	for _, zone := range zones {
		nodeLabels[corev1.LabelTopologyZone] = zone
		claims = append(claims, &karpv1.NodeClaim{
			ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(nodeLabels)},
			Spec:       karpv1.NodeClaimSpec{Taints: template.Spec.Taints, NodeClassRef: template.Spec.NodeClassRef},
			Status:     karpv1.NodeClaimStatus{Capacity: model.Status.Capacity, Allocatable: model.Status.Allocatable},
		})
	}
	return claims
}

func (c *Cluster) withinLimits(pool *karpv1.NodePool, next *karpv1.NodeClaim) bool {
	for name, limit := range pool.Spec.Limits {
		used := next.Status.Capacity[name].DeepCopy()
		for _, claim := range all[*karpv1.NodeClaim](c) {
			if claim.Labels[karpv1.NodePoolLabelKey] == pool.Name && claim.DeletionTimestamp == nil {
				used.Add(claim.Status.Capacity[name])
			}
		}
		if used.Cmp(limit) > 0 {
			return false
		}
	}
	return true
}
