package plan

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/syntax"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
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

// decideRespread announces the evictions that may follow the rollout in finalize. The
// shift needs none: its affinity keeps the old pods' nodes out of the count.
func (b *builder) decideRespread(m *mover) {
	for _, c := range m.Template.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == corev1.DoNotSchedule && c.TopologyKey != corev1.LabelHostname &&
			!slices.Contains(c.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey) {
			m.planned.MayRespread = true
			b.report(finding.New("spread-may-need-evictions", m.Ref.String(),
				"Its hard spread over %s counts the old pods during a rollout, so the one in finalize can end uneven. Pods are then evicted until it is even, and those restart a third time.", c.TopologyKey))
			return
		}
	}
}

func (b *builder) moves(m *mover) bool {
	ca := b.plan.Autoscaler
	switch {
	case ca != nil && ca.Deployment == m.Ref && len(ca.NarrowTo) == 0:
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
	mayLand := b.config.Strategy == config.Taint && m.confined == "" && placement.Tolerates(&m.Template.Spec, workload.MigrationTaint())
	if mayLand && m.planned.Move != workload.Remove || b.progress.patched[m.Ref] {
		m.planned.RestartsIn = append(m.planned.RestartsIn, Finalize)
	}
}

// needsToleration also goes by pods, since a DaemonSet may select a label that an agent sets after boot.
func (b *builder) needsToleration(m *mover) bool {
	belongs := len(m.pools.Usable) > 0 || len(m.planned.Groups) > 0 && m.leaves || b.progress.patched[m.Ref]
	return b.config.Strategy == config.Taint && m.Ref.Kind == workload.DaemonSet && m.Object != nil && belongs &&
		m.confined == "" && !placement.Tolerates(&m.Template.Spec, workload.MigrationTaint())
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

// decideAnnotation finds a time to add do-not-disrupt that costs no restart of its own.
func (b *builder) decideAnnotation(m *mover) {
	subject := m.Ref.String()
	_, _, rolls := m.Rollout()
	var when, obstacle string
	switch move := m.planned.Move; {
	case m.Object == nil, m.Owner().Tool == "operator":
		obstacle = "another controller writes its pod template"
	case m.Ref.Kind == workload.Job, m.Ref.Kind == workload.Pod:
		obstacle = "a " + m.Ref.Kind + " has no template that can be changed"
	case patchRestartsNothing(m.Workload):
		m.annotateEarly, when = true, "in protect, which restarts nothing"
	case move == workload.Shift, move == workload.Surge, move == workload.Evict && m.RollsSafely(),
		move == workload.Restart && rolls && b.consents(config.Downtime, subject):
		m.planned.DoNotDisrupt, when = true, "in the restart that moves it"
	case move == workload.Stay, move == workload.Wait:
		obstacle = "the migration does not restart it"
	case move == workload.Restart && rolls:
		obstacle = "restarting it needs consent"
	default:
		obstacle = "a rollout is not a safe way to move it"
	}
	if obstacle == "" {
		b.report(finding.New("do-not-disrupt-added", subject,
			"It gets %s %s. Karpenter will not consolidate or replace a node while one of its pods is there.", karpv1.DoNotDisruptAnnotationKey, when))
		return
	}
	b.report(finding.New("do-not-disrupt-needed", subject,
		"Cluster Autoscaler does not evict it, but Karpenter will. The plan cannot add %s: %s.", karpv1.DoNotDisruptAnnotationKey, obstacle).
		WithFix("%s", annotationAdvice(m.Workload)))
}

func patchRestartsNothing(w *workload.Workload) bool {
	if set, ok := w.Object.(*appsv1.StatefulSet); ok && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return true
	}
	return w.Ref.Kind == workload.CronJob || w.Ref.Kind == workload.ReplicaSet || w.Replicas == 0
}

func annotationAdvice(w *workload.Workload) string {
	const patch = `{"metadata":{"annotations":{"` + karpv1.DoNotDisruptAnnotationKey + `":"true"}}}`
	kubectl := "kubectl --namespace " + shellWord(w.Ref.Namespace)
	switch {
	case w.Ref.Kind == workload.Pod:
		return "Annotate the pod, and whatever creates it:\n" + kubectl + " patch pod " + shellWord(w.Ref.Name) + " --patch '" + patch + "'"
	case w.Object == nil, w.Ref.Kind == workload.Job, w.Owner().Tool == "operator":
		return "Merge this into the pod template, in whatever creates it:\n" + patch
	}
	return "At a time when its pods may restart, run:\n" + kubectl + " patch " + strings.ToLower(w.Ref.Kind) + " " + shellWord(w.Ref.Name) +
		` --patch '{"spec":{"template":` + patch + `}}'`
}

func shellWord(text string) string {
	quoted, err := syntax.Quote(text, syntax.LangBash)
	if err != nil {
		// Only a NUL byte fails, and no Kubernetes name has one.
		return "NAME"
	}
	return quoted
}
