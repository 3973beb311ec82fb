package plan

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// Karpenter's chart runs two replicas, on separate nodes.
const homeNodes = 2

var systemName = regexp.MustCompile(`(?i)karpenter|system|core|infra|addon|platform`)

// controllerGroups returns the groups that Karpenter's controller can run on.
// Where it is not installed yet, its chart's defaults decide.
func (b *builder) controllerGroups() []*group {
	spec := &corev1.PodSpec{
		NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
		Tolerations:  []corev1.Toleration{{Key: criticalAddonsTaint, Operator: corev1.TolerationOpExists}},
	}
	if b.controller != nil {
		spec = &b.controller.Template.Spec
	}
	var groups []*group
	for _, target := range b.groupTargets.For(spec).Usable {
		groups = append(groups, b.byName[target.Name])
	}
	return groups
}

// controllerPods counts the controller's pods by group. The nil group is Fargate, or any other node that stays.
func (b *builder) controllerPods() map[*group]int {
	count := map[*group]int{}
	if b.controller == nil || len(b.snapshot.Kubernetes.Nodes) == 0 {
		return count
	}
	for _, pod := range b.controller.Pods {
		if pod.Spec.NodeName != "" {
			count[b.groupOf[pod.Spec.NodeName]]++
		}
	}
	return count
}

func (b *builder) controllerHasHome() bool {
	hosts := b.controllerPods()
	settled := len(hosts) > 0
	for g := range hosts {
		settled = settled && (g == nil || g.kept())
	}
	room, needed := 0, homeNodes
	if b.controller != nil {
		needed = min(needed, max(1, int(b.controller.Replicas)))
	}
	for _, g := range b.controllerGroups() {
		if g.kept() {
			room += g.planned.Nodes
		}
	}
	return settled || room >= needed
}

// makeHome picks the group that hosts most of the controller, or else the one best fit to.
func (b *builder) makeHome() {
	hosts, usable := b.controllerPods(), b.controllerGroups()
	candidates := slices.DeleteFunc(slices.Clone(b.groups), func(g *group) bool {
		return g.kept() || hosts[g] == 0 && !slices.Contains(usable, g)
	})
	if len(candidates) == 0 {
		if len(b.groups) > 0 {
			b.report(finding.New("karpenter-has-no-home", finding.ClusterSubject,
				"No group that stays has room for Karpenter's controller, which cannot run on the nodes that it launches."))
		}
		return
	}
	home := slices.MaxFunc(candidates, func(x, y *group) int {
		return cmp.Or(cmp.Compare(hosts[x], hosts[y]), slices.Compare(x.merits(), y.merits()))
	})
	home.planned.Role, home.planned.Floor = Home, max(home.planned.Floor, min(homeNodes, max(home.Max, 1)))
	b.report(finding.New("group-hosts-karpenter", home.subject(),
		"Karpenter's controller has no other home, so the group keeps %s and is never retired.", wording.Count(home.planned.Floor, "schedulable node")))
}

// merits has a 1 for each thing that makes the group a good home, the weightiest first.
func (g *group) merits() []int {
	holds := []bool{g.Max >= homeNodes, !slices.Contains(g.CapacityTypes, nodegroup.Spot), systemName.MatchString(g.Name)}
	return lo.Map(holds, func(merit bool, _ int) int { return lo.Ternary(merit, 1, 0) })
}
