package plan

import (
	"maps"
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// mover is a workload, where it runs and could run, and the plan's entry for it.
type mover struct {
	*workload.Workload
	planned       *Workload
	groups, pools placement.Answer

	// hosts are the groups that its pods are on or, with no pods to go by, could be on.
	hosts []*group
	// leaves is set when it is, or was, on a converted group.
	leaves bool
	// drained is set when the drain will find it on an old node.
	drained bool
	// confined says why it can never be on a pool's node. It is empty if it can.
	confined string
	// annotateEarly is set when do-not-disrupt can be added without a restart.
	annotateEarly bool
}

func (b *builder) placeWorkloads() {
	b.plan.Workloads = make([]Workload, len(b.workloads.All))
	for i, w := range b.workloads.All {
		b.plan.Workloads[i] = Workload{Ref: w.Ref, Replicas: w.Replicas, Move: workload.Stay, Owner: w.Owner().String()}
		m := &mover{
			Workload: w, planned: &b.plan.Workloads[i],
			groups: b.groupTargets.For(&w.Template.Spec), pools: b.poolTargets.For(&w.Template.Spec),
		}
		if !b.placeByPods(m) {
			b.placeByTemplate(m)
		}
		m.confined = b.confinement(m)
		b.movers = append(b.movers, m)
	}
}

// placeByPods reports false when no pod shows where the workload runs.
func (b *builder) placeByPods(m *mover) bool {
	scheduled, hosts := false, map[string]*group{}
	for _, pod := range m.Pods {
		scheduled = scheduled || pod.Spec.NodeName != ""
		if g := b.groupOf[pod.Spec.NodeName]; g != nil {
			hosts[g.Name] = g
			m.leaves = m.leaves || !g.kept()
			m.drained = m.drained || g.drains()
		} else if g := b.leftGroup[pod.Spec.NodeName]; g != nil {
			hosts[g.Name], m.leaves = g, true
		}
	}
	m.planned.Groups = slices.Sorted(maps.Keys(hosts))
	for _, name := range m.planned.Groups {
		m.hosts = append(m.hosts, hosts[name])
	}
	return scheduled && len(b.groupOf)+len(b.leftGroup) > 0
}

func (b *builder) placeByTemplate(m *mover) {
	for _, target := range m.groups.Usable {
		g := b.byName[target.Name]
		m.hosts, m.leaves = append(m.hosts, g), m.leaves || !g.kept()
	}
	// What matches no group in the input runs on one that the input lacks, or on labels that it does not show.
	m.leaves = m.leaves || len(m.hosts) == 0
	// Where the input has pods, a workload without any has nothing to drain.
	running := len(m.Pods) > 0 || len(b.snapshot.Kubernetes.Pods) == 0 && (m.Replicas > 0 || !m.Scalable())
	m.drained = m.leaves && running
}

func (b *builder) confinement(m *mover) string {
	switch {
	case m.Workload == b.controller:
		return "it is Karpenter's controller"
	case b.isStoppedAutoscaler(m):
		return "it is Cluster Autoscaler, which cutover stops"
	case workload.AvoidsKarpenter(&m.Template.Spec):
		return "it refuses Karpenter's nodes"
	case len(m.pools.Usable) == 0 && !m.leaves && len(m.hosts) > 0:
		return "it is pinned to a kept group"
	}
	return ""
}

func (b *builder) refs(wanted func(*mover) bool) []workload.Ref {
	var refs []workload.Ref
	for _, m := range b.movers {
		if wanted(m) {
			refs = append(refs, m.Ref)
		}
	}
	return refs
}

func names(refs []workload.Ref) []string {
	texts := make([]string, len(refs))
	for i, ref := range refs {
		texts[i] = ref.String()
	}
	return texts
}
