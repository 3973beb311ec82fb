package manifests

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// state is the part of a workload that a plan patches.
type state struct {
	template corev1.PodTemplateSpec
	replicas *int32
	deleted  bool
}

// history follows the patched workloads through the phases.
type history struct {
	plan     *plan.Plan
	entries  map[workload.Ref]*plan.Workload
	original map[workload.Ref]state
	current  map[workload.Ref]state
}

func newHistory(p *plan.Plan) *history {
	h := &history{plan: p, entries: map[workload.Ref]*plan.Workload{}, original: map[workload.Ref]state{}, current: map[workload.Ref]state{}}
	for i := range p.Workloads {
		h.entries[p.Workloads[i].Ref] = &p.Workloads[i]
	}
	return h
}

// advance plays a phase, and returns the states before it. A workload that is missing there was still untouched.
func (h *history) advance(phase plan.Phase) map[workload.Ref]state {
	before := maps.Clone(h.current)
	for _, step := range phase.Steps {
		for _, ref := range step.Workloads {
			h.change(ref, func(s *state) { h.editTemplate(step.Kind, ref, &s.template) })
		}
		if ca := h.plan.Autoscaler; ca != nil && (step.Kind == plan.StopAutoscaler || step.Kind == plan.DeleteAutoscaler) {
			h.change(ca.Deployment, func(s *state) { editAutoscaler(step.Kind, ca, s) })
		}
	}
	for _, w := range h.plan.Workloads {
		if phase.Name == plan.Drain && w.DoNotDisrupt && w.Move != workload.Shift {
			h.change(w.Ref, func(s *state) { workload.DoNotDisrupt.Apply(&s.template) })
		}
	}
	return before
}

func (h *history) editTemplate(kind plan.StepKind, ref workload.Ref, template *corev1.PodTemplateSpec) {
	switch kind {
	case plan.AnnotateTemplates:
		workload.DoNotDisrupt.Apply(template)
	case plan.TolerateDaemonSets:
		workload.Tolerate.Apply(template)
	case plan.ShiftWorkloads:
		workload.Tolerate.Apply(template)
		workload.Prefer.Apply(template)
		if entry := h.entries[ref]; entry != nil && entry.DoNotDisrupt {
			workload.DoNotDisrupt.Apply(template)
		}
	case plan.UnshiftWorkloads:
		workload.Tolerate.Revert(template)
		workload.Prefer.Revert(template)
	case plan.UntolerateDaemonSets:
		workload.Tolerate.Revert(template)
	}
}

func editAutoscaler(kind plan.StepKind, ca *plan.Autoscaler, s *state) {
	switch {
	case kind == plan.DeleteAutoscaler:
		s.deleted = true
	case len(ca.NarrowTo) > 0:
		autoscaler.Narrow(&s.template.Spec.Containers[0], ca.NarrowTo)
	default:
		s.replicas = new(int32(0))
	}
}

func (h *history) change(ref workload.Ref, edit func(*state)) {
	s, seen := h.current[ref]
	if !seen {
		if entry := h.entries[ref]; entry != nil {
			s.template.Spec.Tolerations, s.template.Spec.Affinity = entry.Tolerations, entry.Affinity
		}
		if ca := h.plan.Autoscaler; ca != nil && ca.Deployment == ref {
			s.replicas = &ca.Replicas
			s.template.Spec.Containers = []corev1.Container{{Name: ca.Container, Command: ca.Command, Args: ca.Args}}
		}
		h.original[ref] = s
	}
	s.template = *s.template.DeepCopy()
	edit(&s)
	h.current[ref] = s
}

func (h *history) refs() []workload.Ref {
	return slices.SortedFunc(maps.Keys(h.current), workload.Ref.Compare)
}
