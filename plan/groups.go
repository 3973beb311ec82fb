package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/spelling"
)

func (b *builder) resolveGroups() error {
	resolved := nodegroup.Resolve(&b.snapshot.AWS, b.snapshot.Kubernetes.Nodes, b.listedASGs()...)
	b.plan.Groups = make([]Group, len(resolved))
	b.byName, b.groupOf = map[string]*group{}, map[string]*group{}
	for i, source := range resolved {
		if b.byName[source.Name] != nil {
			return fmt.Errorf("a node group and an Auto Scaling group are both named %q; leave one of them out of the input", source.Name)
		}
		g := &group{Group: source, planned: &b.plan.Groups[i]}
		*g.planned = Group{Name: g.Name, Managed: g.Managed, Role: Migrated, Nodes: len(g.Nodes), Owner: g.Owner, Assumed: g.Assumed()}
		if len(b.snapshot.Kubernetes.Nodes) == 0 {
			g.planned.Nodes = int(g.Desired)
		}
		asg := g.ASG
		if asg == nil {
			asg = autoscaler.ImpliedASG(g.Nodegroup)
		}
		g.scaling, g.planned.Ledger = b.autoscaler.Scaling(asg)
		b.groups, b.byName[g.Name] = append(b.groups, g), g
		b.groupTargets.All = append(b.groupTargets.All, g.target())
		for _, node := range g.Nodes {
			b.groupOf[node.Name] = g
		}
	}
	return b.checkOverrides()
}

// checkOverrides finds the mistakes in the config that only the groups can show.
func (b *builder) checkOverrides() error {
	for _, name := range slices.Sorted(maps.Keys(b.config.Groups)) {
		g := b.byName[name]
		if g == nil {
			hint := spelling.Hint(name, slices.Sorted(maps.Keys(b.byName)))
			return fmt.Errorf("the config names the group %q, which the input does not have; %s", name, hint)
		}
		if standby := b.config.Groups[name].Standby; standby > g.Max {
			return fmt.Errorf("in the config, groups.%s.standby is %d, above the group's maximum size of %d; lower it", name, standby, g.Max)
		}
	}
	return nil
}

func (g *group) target() *placement.Target {
	values := map[string][]string{corev1.LabelTopologyZone: g.Zones, corev1.LabelInstanceTypeStable: g.InstanceTypes}
	for key, value := range g.NodeLabels {
		if len(values[key]) == 0 {
			values[key] = []string{value}
		}
	}
	return placement.Group(g.Name, values, g.lastingTaints())
}

// lastingTaints adds to the declared taints those that user data must have set, since every node has
// them. It leaves out startup taints, which keep no pod away for long.
func (g *group) lastingTaints() []corev1.Taint {
	taints := slices.Concat(g.Taints, commonTaints(g.Nodes))
	return slices.DeleteFunc(taints, func(t corev1.Taint) bool { return nodepool.IsStartupTaint(t.Key, g.scaling) })
}

// commonTaints returns the taints that all the nodes have, other than passing ones.
func commonTaints(nodes []*corev1.Node) []corev1.Taint {
	if len(nodes) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(nodes[0].Spec.Taints), func(taint corev1.Taint) bool {
		lacksIt := func(node *corev1.Node) bool {
			return !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
		}
		return slices.ContainsFunc(nodes, lacksIt) || nodegroup.IsTransientTaint(taint)
	})
}

func (g *group) subject() string { return finding.GroupSubject(g.Name) }

func (g *group) kept() bool { return g.planned.Role == KeptFixed || g.planned.Role == KeptAutoscaled }

// drains reports whether the drain will take pods off the group.
func (g *group) drains() bool {
	return g.planned.Role == Migrated || g.planned.Role == Home && g.planned.Nodes > int(g.planned.Floor)
}

// groupNames lists the groups that have one of the roles, in the order of the roles.
func (b *builder) groupNames(roles ...Role) []string {
	var names []string
	for _, role := range roles {
		for _, g := range b.groups {
			if g.planned.Role == role {
				names = append(names, g.Name)
			}
		}
	}
	return names
}
