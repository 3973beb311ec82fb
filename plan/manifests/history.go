package manifests

import (
	"encoding/json"
	"maps"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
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
		workload.Pin.Apply(template)
		if entry := h.entries[ref]; entry != nil && entry.DoNotDisrupt {
			workload.DoNotDisrupt.Apply(template)
		}
	case plan.UnshiftWorkloads:
		workload.Tolerate.Revert(template)
		workload.Pin.Revert(template)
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

// patch returns a strategic merge patch that leads to the target from any of
// the sources, or nil if they all equal it. Every list that it holds is one that
// such a patch replaces whole, or is the one container, so a merge patch serves.
func patch(ref workload.Ref, target state, sources ...state) (map[string]any, error) {
	wanted, err := target.manifest(ref)
	if err != nil {
		return nil, err
	}
	merged := []byte("{}")
	for _, source := range sources {
		from, err := source.manifest(ref)
		if err != nil {
			return nil, err
		}
		difference, err := jsonpatch.CreateMergePatch(from, wanted)
		if err != nil {
			return nil, err
		}
		if merged, err = jsonpatch.MergeMergePatches(merged, difference); err != nil {
			return nil, err
		}
	}
	var fields map[string]any
	if err := json.Unmarshal(merged, &fields); err != nil {
		return nil, err
	}
	if target.deleted {
		fields = map[string]any{"$patch": "delete"}
	}
	if len(fields) == 0 {
		return nil, nil
	}
	fields["apiVersion"], fields["kind"] = "apps/v1", ref.Kind
	if ref.Kind == workload.CronJob {
		fields["apiVersion"] = "batch/v1"
	}
	fields["metadata"] = map[string]string{"namespace": ref.Namespace, "name": ref.Name}
	return fields, nil
}

func (s state) manifest(ref workload.Ref) ([]byte, error) {
	// The map is there even when empty, so that a patch removes one annotation and not all.
	annotations := map[string]string{}
	maps.Copy(annotations, s.template.Annotations)
	spec := map[string]any{"replicas": s.replicas, "template": map[string]any{
		"metadata": map[string]any{"annotations": annotations}, "spec": s.template.Spec,
	}}
	if ref.Kind == workload.CronJob {
		spec = map[string]any{"jobTemplate": map[string]any{"spec": spec}}
	}
	return json.Marshal(map[string]any{"spec": spec})
}
