package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

const (
	criticalAddonsTaint = "CriticalAddonsOnly"
	// Karpenter's chart runs two replicas, on separate nodes.
	homeNodes = 2
)

var systemName = regexp.MustCompile(`(?i)karpenter|system|core|infra|addon|platform`)

func (b *builder) assignRoles() {
	for _, g := range b.groups {
		override := b.config.Groups[g.Name]
		critical := slices.ContainsFunc(g.lastingTaints(), func(t corev1.Taint) bool { return t.Key == criticalAddonsTaint })
		switch {
		case override.Keep == config.KeepAutoscaled:
			b.keepAutoscaled(g)
		case override.Keep == config.KeepFixed:
			b.keepFixed(g, "the config keeps it")
		case override.Keep == "" && critical:
			b.keepFixed(g, "it is tainted "+criticalAddonsTaint)
		default:
			g.planned.Floor = override.Standby
		}
	}
	if !b.controllerHasHome() {
		b.makeHome()
	}
}

func (b *builder) keepFixed(g *group, reason string) {
	g.planned.Role = KeptFixed
	b.report(finding.New("group-kept-fixed", g.subject(), "It stays unconverted because %s. After cutover nothing resizes it.", reason))
}

func (b *builder) keepAutoscaled(g *group) {
	g.planned.Role = KeptAutoscaled
	ca := b.plan.Autoscaler
	if ca == nil || len(g.ASGNames) == 0 {
		b.report(finding.New("cannot-keep-autoscaled", g.subject(),
			"The config keeps it autoscaled, but the input lacks Cluster Autoscaler or the name of the group's Auto Scaling group."))
		return
	}
	for _, asg := range g.ASGNames {
		ca.NarrowTo = append(ca.NarrowTo, fmt.Sprintf("%d:%d:%s", g.scaling.Min, g.scaling.Max, asg))
	}
	for _, container := range b.workloads.Get(ca.Deployment).Object.(*appsv1.Deployment).Spec.Template.Spec.Containers {
		if container.Name == ca.Container {
			ca.Command, ca.Args = container.Command, container.Args
		}
	}
}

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
	first := func(preferred bool) int {
		if preferred {
			return 0
		}
		return 1
	}
	home := slices.MinFunc(candidates, func(x, y *group) int {
		return cmp.Or(
			cmp.Compare(hosts[y], hosts[x]),
			cmp.Compare(first(x.Max >= homeNodes), first(y.Max >= homeNodes)),
			cmp.Compare(first(!slices.Contains(x.CapacityTypes, nodegroup.Spot)), first(!slices.Contains(y.CapacityTypes, nodegroup.Spot))),
			cmp.Compare(first(systemName.MatchString(x.Name)), first(systemName.MatchString(y.Name))),
		)
	})
	home.planned.Role, home.planned.Floor = Home, max(home.planned.Floor, min(homeNodes, max(home.Max, 1)))
	b.report(finding.New("group-hosts-karpenter", home.subject(),
		"Karpenter's controller has no other home, so the group keeps %s and is never retired.", counted(int(home.planned.Floor), "schedulable node")))
}
