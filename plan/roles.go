package plan

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

const criticalAddonsTaint = "CriticalAddonsOnly"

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
