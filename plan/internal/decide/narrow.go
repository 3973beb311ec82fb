package decide

import (
	"fmt"
	"slices"
	"strings"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// narrowAutoscaler decides which groups Cluster Autoscaler serves after cutover. With none it is stopped.
func (gs *Groups) narrowAutoscaler(in *Input) []finding.Finding {
	ca := in.Autoscaler
	var findings []finding.Finding
	var served []*Group
	for _, g := range gs.stayAutoscaled() {
		if ca != nil && len(g.ASGNames) > 0 {
			served = append(served, g)
			continue
		}
		findings = append(findings, finding.New("cannot-keep-autoscaled", g.Subject(),
			"%s, but the input lacks Cluster Autoscaler or the name of the group's Auto Scaling group.",
			lo.Ternary(g.Planned.Role == planfile.KeptAutoscaled, "The config keeps it autoscaled", "It stays autoscaled until a later round")))
	}
	if ca == nil {
		return findings
	}
	planned := &planfile.Autoscaler{
		Deployment: workload.Ref{Kind: workload.Deployment, Namespace: ca.Namespace, Name: ca.Name},
		Container:  ca.Container, Replicas: ca.Replicas, Flags: append([]string{}, ca.Flags...), Ledger: ca.Ledger,
	}
	gs.Autoscaler = planned
	if len(served) == 0 {
		return findings
	}
	containers := in.Workloads.Get(planned.Deployment).Template.Spec.Containers
	container, _ := lo.Find(containers, func(c corev1.Container) bool { return c.Name == ca.Container })
	planned.Command, planned.Args = container.Command, container.Args

	discovery, discovered := gs.discovery(ca, served)
	if discovery != "" {
		planned.NarrowTo, planned.Discovered = []string{discovery}, groupNames(discovered)
	}
	listed := lo.Without(served, discovered...)
	for _, g := range listed {
		for _, asg := range g.ASGNames {
			planned.NarrowTo = append(planned.NarrowTo, fmt.Sprintf("%d:%d:%s", g.scaling.Min, g.scaling.Max, asg))
		}
	}
	if len(listed) > 0 {
		findings = append(findings, listedByName(ca, listed, served))
	}
	return findings
}

// stayAutoscaled returns the groups that Cluster Autoscaler must go on serving. One
// that is to be kept at a fixed size loses nothing before the last round.
func (gs *Groups) stayAutoscaled() []*Group {
	moreRounds := slices.ContainsFunc(gs.All, (*Group).waitsAutoscaled)
	return gs.where(func(g *Group) bool {
		return g.Planned.Role == planfile.KeptAutoscaled || moreRounds && g.scaling.Autoscaled && (g.later() || g.kept())
	})
}

// discovery returns a value for discovery that finds only served groups, and those that it finds.
func (gs *Groups) discovery(ca *autoscaler.Autoscaler, served []*Group) (string, []*Group) {
	others := lo.Without(gs.All, served...)
	// A group whose tags the input lacks may have any of them, except those that EKS sets.
	onlyImplied := slices.ContainsFunc(others, func(g *Group) bool { return g.ASG == nil })
	var staying []*asgtypes.AutoScalingGroup
	for _, g := range served {
		switch {
		case !onlyImplied:
			staying = append(staying, g.autoScalingGroup())
		case g.Nodegroup != nil:
			staying = append(staying, autoscaler.ImpliedASG(g.Nodegroup))
		}
	}
	value, found := ca.Discovery(staying, lo.Map(others, func(g *Group, _ int) *asgtypes.AutoScalingGroup { return g.autoScalingGroup() }))
	return value, lo.Filter(served, func(g *Group, _ int) bool { return lo.Every(found, g.ASGNames) })
}

func listedByName(ca *autoscaler.Autoscaler, listed, served []*Group) finding.Finding {
	f := finding.New("autoscaler-names-groups", ca.Subject(),
		"From cutover it knows %s only by the name of the Auto Scaling group. If Terraform or eksctl replaces one, nothing scales the new one.",
		wording.List(groupNames(listed)))
	if !slices.ContainsFunc(listed, func(g *Group) bool { return ca.Discovers(g.autoScalingGroup()) }) {
		return f
	}
	return f.WithFix("In the code that defines them, give the Auto Scaling groups of %s one new tag that no other group has, "+
		"and plan again: discovery then stays on. Or, after replacing one, put its new name in the --nodes flag.",
		strings.Join(groupNames(served), ", "))
}
