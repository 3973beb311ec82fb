package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func (b *builder) writePhases() {
	phases := []Phase{b.protectPhase(), b.coexistPhase()}
	for i := range b.waves {
		phases = append(phases, b.shiftPhase(i))
	}
	b.plan.Phases = append(phases, b.cutoverPhase(), b.drainPhase(), b.finalizePhase(), b.retirePhase())
}

// withWork leaves out the steps that have nothing to act on.
func withWork(steps ...Step) []Step {
	return slices.DeleteFunc(append([]Step{}, steps...), func(s Step) bool {
		return len(s.Objects)+len(s.Workloads)+len(s.Groups)+len(s.Pools) == 0
	})
}

func (b *builder) protectPhase() Phase {
	var pdbs []Object
	for _, pdb := range b.protection.PDBs {
		pdbs = append(pdbs, Object{PDB: pdb})
	}
	annotated := b.refs(func(m *mover) bool { return m.annotateEarly })
	return Phase{
		Name:    Protect,
		Summary: "Replace safe-to-evict with protection that Karpenter honours. Nothing restarts.",
		Steps: withWork(
			Step{Kind: ApplyObjects, Objects: pdbs,
				Summary: "Create " + wording.Count(len(pdbs), "PodDisruptionBudget"), Undo: "Delete them"},
			Step{Kind: AnnotateTemplates, Workloads: annotated,
				Summary: "Add do-not-disrupt to " + wording.Count(len(annotated), "pod template"), Undo: "Remove the annotation"},
		),
		Gate: "Every new PDB reports a status.",
		Undo: "Delete the new PDBs and remove the annotations.",
	}
}

func (b *builder) coexistPhase() Phase {
	var objects []Object
	for _, pool := range b.pools {
		objects = append(objects, Object{NodeClass: pool.NodeClass})
	}
	held := "tainted " + workload.MigrationTaintKey
	if b.config.Strategy == config.Cordon {
		held = "held at zero CPUs"
	}
	daemonSets, probed := b.refs(b.needsToleration), b.poolsInUse()
	return Phase{
		Name:    Coexist,
		Summary: "Create the pools beside the groups, " + held + ", and prove that they launch nodes. No workload moves.",
		Steps: withWork(
			Step{Kind: ApplyObjects, Objects: append(objects, b.poolObjects(b.heldForm)...),
				Summary: "Create " + wording.Count(len(objects), "EC2NodeClass") + " and " + wording.Count(len(b.pools), "NodePool"),
				Undo:    "Delete the pools, then the classes"},
			Step{Kind: TolerateDaemonSets, Workloads: daemonSets,
				Summary: "Let " + wording.Count(len(daemonSets), "DaemonSet") + " tolerate the migration taint",
				Undo:    "Remove the toleration, once the tainted nodes are gone"},
			Step{Kind: ProbePools, Pools: probed,
				Summary: "Launch and remove a probe node for " + wording.Count(len(probed), "pool"), Undo: "Remove any probe that is left"},
		),
		Gate: "Every class and pool is Ready, and a probe node of each pool in use has come up with its DaemonSets.",
		Undo: "Delete the pools and classes, and then remove any toleration from DaemonSets.",
	}
}

// poolsInUse are those of the groups that run moving pods; with no pods to go by, all of them.
func (b *builder) poolsInUse() []string {
	used := map[string]bool{}
	for _, m := range b.movers {
		for _, name := range m.planned.Groups {
			used[name] = used[name] || m.planned.Move != workload.Stay
		}
	}
	pools := map[string]bool{}
	for _, g := range b.groups {
		if used[g.Name] || len(used) == 0 {
			for _, pool := range g.planned.Pools {
				pools[pool] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(pools))
}

func (b *builder) shiftPhase(i int) Phase {
	workloads := wording.Count(len(b.waves[i]), "workload")
	return Phase{
		Name:    shiftName(i),
		Summary: "Bring up nodes in every zone that the wave uses, then roll " + workloads + " onto them.",
		Steps: []Step{{Kind: ShiftWorkloads, Workloads: b.waves[i],
			Summary: "Give " + workloads + " the toleration and a required affinity to Karpenter's nodes",
			Undo:    "Remove the toleration and the affinity"}},
		Gate: fmt.Sprintf("Each workload is rolled out on Karpenter's nodes with its hard spread intact, and stays healthy for %s.",
			b.config.Pace.Soak.Duration),
		Undo: "Make room in the groups, then remove the patches, which rolls the workloads back.",
	}
}

func (b *builder) cutoverPhase() Phase {
	open := Step{Kind: ApplyObjects, Objects: b.poolObjects(b.openForm),
		Summary: "Remove the migration taint from " + wording.Count(len(b.pools), "NodePool"), Undo: "Taint the pools again"}
	if b.config.Strategy == config.Cordon {
		open.Summary, open.Undo = "Raise the limits of "+wording.Count(len(b.pools), "NodePool"), "Hold the pools at zero CPUs again"
	}
	phase := Phase{
		Name:    Cutover,
		Summary: "Hand scaling over to Karpenter. No workload moves.",
		Steps:   withWork(open),
		Gate:    "The pools are Ready and take any pod.",
		Undo:    "Close the pools again.",
	}
	ca := b.plan.Autoscaler
	if ca == nil {
		return phase
	}
	stop := Step{Kind: StopAutoscaler,
		Summary: "Scale " + ca.Deployment.String() + " to zero, and clear the taints that it left", Undo: "Restore its replicas"}
	phase.Gate, phase.Undo = "Cluster Autoscaler's pods are gone.", "Restore Cluster Autoscaler, then close the pools again."
	if len(ca.NarrowTo) > 0 {
		stop.Summary, stop.Undo = "Narrow "+ca.Deployment.String()+" to "+wording.List(b.groupNames(KeptAutoscaled)), "Restore its flags"
		phase.Gate = "Cluster Autoscaler runs again, and scales only the groups that are kept autoscaled."
	}
	phase.Steps = append(phase.Steps, stop)
	return phase
}

func (b *builder) drainPhase() Phase {
	groups := b.groupNames(Migrated, Home)
	steps := []Step{{Kind: CordonGroups, Groups: groups,
		Summary: "Cordon the nodes of " + wording.Count(len(groups), "group"), Undo: "Uncordon them"}}
	for _, name := range groups {
		floor := "until it is empty"
		if nodes := int(b.byName[name].planned.Floor); nodes > 0 {
			floor = "down to " + wording.Count(nodes, "node")
		}
		steps = append(steps, Step{Kind: DrainGroups, Groups: []string{name},
			Summary: "Drain " + name + " " + floor,
			Undo:    "Restore the group's sizes, and wait for its nodes"})
	}
	return Phase{
		Name:    Drain,
		Summary: "Empty the groups one by one: capacity first, then eviction, then the empty instances.",
		Steps:   withWork(steps...),
		Gate:    "Every group is at its floor, and nothing that ran is Pending.",
		Undo:    "Regrow the groups for today's pods and uncordon them, then drain Karpenter's nodes.",
	}
}

func (b *builder) finalizePhase() Phase {
	phase := Phase{
		Name:    Finalize,
		Summary: "Remove what only the migration needed, and let Karpenter consolidate.",
		Steps: withWork(Step{Kind: ApplyObjects, Objects: b.poolObjects(lastingForm),
			Summary: "Set the lasting limits and disruption settings of " + wording.Count(len(b.pools), "NodePool"),
			Undo:    "Restore the migration's limits, and stop disruption"}),
		Gate: "The pools are Ready with their lasting settings.",
		Undo: "Stop the pools' disruption, so that no pod moves while the groups come back.",
	}
	if b.config.Strategy != config.Taint {
		return phase
	}
	shifted := b.refs(func(m *mover) bool {
		return m.planned.Move == workload.Shift || b.progress.patched[m.Ref] && m.Ref.Kind != workload.DaemonSet
	})
	daemonSets := b.refs(func(m *mover) bool {
		return b.needsToleration(m) || b.progress.patched[m.Ref] && m.Ref.Kind == workload.DaemonSet
	})
	// These stay even when they list nothing: an earlier plan may have patched more.
	phase.Steps = append([]Step{
		{Kind: UnshiftWorkloads, Workloads: shifted,
			Summary: removal("toleration and affinity", len(shifted), "workload"), Undo: "Nothing: they are as they began"},
		{Kind: RemoveTaintedNodes,
			Summary: "Empty and delete the nodes that carry the migration taint", Undo: "Nothing: Karpenter launches nodes as they are needed"},
		{Kind: UntolerateDaemonSets, Workloads: daemonSets,
			Summary: removal("toleration", len(daemonSets), "DaemonSet"), Undo: "Nothing: they are as they began"},
	}, phase.Steps...)
	phase.Gate = "No migration taint or toleration is left."
	return phase
}

func removal(patch string, count int, noun string) string {
	if count == 0 {
		return fmt.Sprintf("Remove the %s from any %s that an earlier plan patched", patch, noun)
	}
	return fmt.Sprintf("Remove the %s from %s", patch, wording.Count(count, noun))
}

func (b *builder) retirePhase() Phase {
	groups := b.groupNames(Migrated)
	steps := withWork(Step{Kind: DeleteGroups, Groups: groups, Summary: "Delete " + wording.Count(len(groups), "emptied group"), Undo: "None"})
	if ca := b.plan.Autoscaler; ca != nil && len(b.groupNames(KeptAutoscaled)) == 0 {
		steps = append(steps, Step{Kind: DeleteAutoscaler, Summary: "Delete " + ca.Deployment.String(), Undo: "None"})
	}
	return Phase{
		Name:    Retire,
		Summary: "Delete the way back. It runs only when named.",
		Steps:   steps,
		Gate:    "What it deletes is gone.",
		Undo:    "None: this phase cannot be undone.",
	}
}
