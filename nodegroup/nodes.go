package nodegroup

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
)

const (
	nodegroupLabel   = "eks.amazonaws.com/nodegroup"
	computeTypeLabel = "eks.amazonaws.com/compute-type"
	nodePoolLabel    = "karpenter.sh/nodepool"
)

// InstanceID returns the EC2 instance behind a node, or "" if there is none.
func InstanceID(node *corev1.Node) string {
	id := node.Spec.ProviderID[strings.LastIndex(node.Spec.ProviderID, "/")+1:]
	if !strings.HasPrefix(id, "i-") {
		return ""
	}
	return id
}

// leftAlone reports whether AWS runs the node itself, as it does for Fargate
// and Auto Mode, or the node is outside EC2. A migration never touches these.
func leftAlone(node *corev1.Node) bool {
	return slices.Contains([]string{"fargate", "auto", "hybrid"}, node.Labels[computeTypeLabel])
}

// Ungrouped returns the nodes that belong to none of the groups, are not
// Karpenter's and are not left alone, sorted by name.
func Ungrouped(groups []*Group, nodes []*corev1.Node) []*corev1.Node {
	grouped := map[string]bool{}
	for _, g := range groups {
		for _, node := range g.Nodes {
			grouped[node.Name] = true
		}
	}
	var rest []*corev1.Node
	for _, node := range nodes {
		if mayBeGrouped(node) && !grouped[node.Name] {
			rest = append(rest, node)
		}
	}
	slices.SortFunc(rest, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return rest
}

func mayBeGrouped(node *corev1.Node) bool {
	_, karpenters := node.Labels[nodePoolLabel]
	return !karpenters && !leftAlone(node)
}

func nodesByInstance(nodes []*corev1.Node) map[string]*corev1.Node {
	byInstance := map[string]*corev1.Node{}
	for _, node := range nodes {
		if id := InstanceID(node); id != "" && mayBeGrouped(node) {
			byInstance[id] = node
		}
	}
	return byInstance
}

// adoptByLabel finds the nodes of managed groups whose instances the input does
// not list. Anyone can set the label, so it never overrules a list.
func adoptByLabel(groups []*Group, nodes []*corev1.Node) {
	unlisted := map[string]*Group{}
	for _, g := range groups {
		if g.ASG == nil && g.Name != "" {
			unlisted[g.Name] = g
		}
	}
	for _, node := range Ungrouped(groups, nodes) {
		if g := unlisted[node.Labels[nodegroupLabel]]; g != nil {
			g.Nodes = append(g.Nodes, node)
		}
	}
}

// sharedLabels are those with one value on all the nodes.
func sharedLabels(nodes []*corev1.Node) map[string]string {
	shared := map[string]string{}
	if len(nodes) > 0 {
		maps.Copy(shared, nodes[0].Labels)
	}
	for _, node := range nodes {
		maps.DeleteFunc(shared, func(key, value string) bool {
			own, has := node.Labels[key]
			return !has || own != value
		})
	}
	return shared
}

func nodeLabels(g *Group) map[string]string {
	labels := sharedLabels(g.Nodes)
	delete(labels, corev1.LabelHostname)
	delete(labels, "k8s.io/cloud-provider-aws")
	// Today's nodes may agree by chance on what the group leaves open.
	for _, choice := range []struct{ keys, values []string }{
		{[]string{corev1.LabelInstanceTypeStable, corev1.LabelInstanceType}, g.InstanceTypes},
		{[]string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone, "topology.k8s.aws/zone-id",
			"topology.ebs.csi.aws.com/zone"}, g.Zones},
		{[]string{corev1.LabelArchStable}, sortedSet([]string{g.Architecture})},
		{[]string{corev1.LabelOSStable}, sortedSet([]string{g.OS})},
	} {
		if len(choice.values) == 1 {
			labels[choice.keys[0]] = choice.values[0]
			continue
		}
		for _, key := range choice.keys {
			delete(labels, key)
		}
	}
	maps.Copy(labels, g.Labels)
	if g.Managed {
		labels[nodegroupLabel] = g.Name
	}
	if ng := g.Nodegroup; ng != nil {
		labels["eks.amazonaws.com/capacityType"] = cmp.Or(string(ng.CapacityType), "ON_DEMAND")
		if ng.LaunchTemplate != nil && ng.LaunchTemplate.Id != nil {
			labels["eks.amazonaws.com/sourceLaunchTemplateId"] = aws.ToString(ng.LaunchTemplate.Id)
		}
	}
	return labels
}
