package decide

import (
	"regexp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
)

// Karpenter's chart runs two replicas, on separate nodes.
const controllerReplicas = 2

var systemName = regexp.MustCompile(`(?i)karpenter|system|core|infra|addon|platform`)

// controllerGroups returns the groups that Karpenter's controller can run on.
// Where it is not installed yet, its chart's defaults decide.
func (gs *Groups) controllerGroups(in *Input) []*Group {
	spec := &corev1.PodSpec{
		NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
		Tolerations:  []corev1.Toleration{{Key: criticalAddonsTaint, Operator: corev1.TolerationOpExists}},
	}
	if in.Controller != nil {
		spec = &in.Controller.Template.Spec
	}
	return gs.usable(gs.targets().For(spec))
}

func (gs *Groups) usable(answer placement.Answer) []*Group {
	return lo.Map(answer.Usable, func(target *placement.Target, _ int) *Group { return gs.byName[target.Name] })
}

// controllerPods counts the controller's pods by group. The nil group is Fargate, or any other node that stays.
func (gs *Groups) controllerPods(in *Input) map[*Group]int {
	count := map[*Group]int{}
	if in.Controller == nil || len(in.Snapshot.Kubernetes.Nodes) == 0 {
		return count
	}
	for _, pod := range in.Controller.Pods {
		if pod.Spec.NodeName != "" {
			count[gs.byNode[pod.Spec.NodeName]]++
		}
	}
	return count
}

func (gs *Groups) controllerHasHome(in *Input) bool {
	hosts := gs.controllerPods(in)
	settled := len(hosts) > 0
	for g := range hosts {
		settled = settled && (g == nil || g.kept())
	}
	room, needed := 0, controllerReplicas
	if in.Controller != nil {
		needed = min(needed, max(1, int(in.Controller.Replicas)))
	}
	for _, g := range gs.controllerGroups(in) {
		if g.kept() {
			room += g.Planned.Nodes
		}
	}
	return settled || room >= needed
}

// bestHome picks the home of an earlier round, or the group that hosts most of the controller, or else the one best fit to.
func (gs *Groups) bestHome(in *Input) *Group {
	hosts, usable := gs.controllerPods(in), gs.controllerGroups(in)
	candidates := gs.where(func(g *Group) bool { return !g.kept() && (hosts[g] > 0 || slices.Contains(usable, g)) })
	if len(candidates) == 0 {
		return nil
	}
	merits := func(g *Group) []int {
		point := func(holds bool) int { return lo.Ternary(holds, 1, 0) }
		return []int{
			point(hosts[g] > 0 && g.hasFinalizedPool()), hosts[g],
			point(g.Max >= controllerReplicas), point(!slices.Contains(g.CapacityTypes, nodegroup.Spot)), point(systemName.MatchString(g.Name)),
		}
	}
	return slices.MaxFunc(candidates, func(x, y *Group) int { return slices.Compare(merits(x), merits(y)) })
}
