package plan

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func shiftName(wave int) string { return fmt.Sprintf("%s%d", ShiftPrefix, wave+1) }

func (b *builder) decideMoves() {
	waveOf := map[workload.Ref]string{}
	for i, wave := range b.waves {
		for _, ref := range wave {
			waveOf[ref] = shiftName(i)
		}
	}
	for _, m := range b.movers {
		switch shift := waveOf[m.Ref]; {
		case shift != "":
			m.planned.Move, m.planned.RestartsIn = workload.Shift, []string{shift, Finalize}
			m.planned.Tolerations, m.planned.Affinity = m.Template.Spec.Tolerations, m.Template.Spec.Affinity
			b.decideRespread(m)
		case m.Ref.Kind == workload.DaemonSet:
			b.decideToleration(m)
		case b.moves(m):
			b.decideDrainMove(m)
		}
		if b.protection.DoNotDisrupt[m.Ref] {
			b.decideAnnotation(m)
		}
	}
}

func (b *builder) moves(m *mover) bool {
	switch {
	case b.isStoppedAutoscaler(m):
		return false
	case m.Workload == b.controller:
		// Its home keeps the nodes that it is on.
		return len(m.Pods) > 0 && slices.ContainsFunc(m.hosts, func(g *group) bool { return g.planned.Role == Migrated })
	}
	return m.leaves
}

func (b *builder) decideDrainMove(m *mover) {
	m.planned.Move = m.DrainMove()
	if m.planned.Move == workload.Wait && !b.consents(config.InterruptJob, m.Ref.String()) || m.Scalable() && m.Replicas == 0 {
		return
	}
	m.planned.RestartsIn = []string{Drain}
	// A pod that tolerates the taint anyway can land on a node that finalize removes.
	mayLand := b.config.Strategy == config.Taint && m.confined == "" && workload.Tolerates(&m.Template.Spec, workload.MigrationTaint())
	if mayLand && m.planned.Move != workload.Remove || b.progress.patched[m.Ref] {
		m.planned.RestartsIn = append(m.planned.RestartsIn, Finalize)
	}
}

// needsToleration also goes by pods, since a DaemonSet may select a label that an agent sets after boot.
func (b *builder) needsToleration(m *mover) bool {
	belongs := len(m.pools.Usable) > 0 || len(m.planned.Groups) > 0 && m.leaves || b.progress.patched[m.Ref]
	return b.config.Strategy == config.Taint && m.Ref.Kind == workload.DaemonSet && m.Object != nil && belongs &&
		m.confined == "" && !workload.Tolerates(&m.Template.Spec, workload.MigrationTaint())
}

func (b *builder) decideToleration(m *mover) {
	if !b.needsToleration(m) {
		return
	}
	m.planned.Tolerations = m.Template.Spec.Tolerations
	if m.Object.(*appsv1.DaemonSet).Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		m.planned.RestartsIn = []string{Coexist, Finalize}
	}
}
