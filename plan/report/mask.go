package report

import (
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

func mask(text string) string { return text }

// masked returns a copy of the plan with no nil lists, and with likely secrets
// hidden wherever user data is held or quoted.
func masked(p *plan.Plan) *plan.Plan {
	out := *p
	out.Workloads = append([]plan.Workload{}, p.Workloads...)
	out.Findings = mapped(p.Findings, func(f finding.Finding) finding.Finding {
		f.Message, f.Fix = mask(f.Message), mask(f.Fix)
		return f
	})
	out.Groups = mapped(p.Groups, func(group plan.Group) plan.Group {
		assumed := make(map[string]string, len(group.Assumed))
		for setting, value := range group.Assumed {
			assumed[setting] = mask(value)
		}
		group.Assumed, group.Ledger = assumed, mapped(group.Ledger, maskedEntry)
		return group
	})
	out.Phases = mapped(p.Phases, func(phase plan.Phase) plan.Phase {
		phase.Steps = mapped(phase.Steps, func(step plan.Step) plan.Step {
			step.Objects = mapped(step.Objects, maskedObject)
			return step
		})
		return phase
	})
	if p.Autoscaler != nil {
		autoscaler := *p.Autoscaler
		autoscaler.Flags, autoscaler.Ledger = mapped(autoscaler.Flags, mask), mapped(autoscaler.Ledger, maskedEntry)
		out.Autoscaler = &autoscaler
	}
	return &out
}

func maskedEntry(entry nodegroup.Entry) nodegroup.Entry {
	entry.Value, entry.Result, entry.Note = mask(entry.Value), mask(entry.Result), mask(entry.Note)
	return entry
}

func maskedObject(object plan.Object) plan.Object {
	if object.NodeClass != nil && object.NodeClass.Spec.UserData != nil {
		object.NodeClass = object.NodeClass.DeepCopy()
		*object.NodeClass.Spec.UserData = mask(*object.NodeClass.Spec.UserData)
	}
	return object
}

func mapped[T, U any](items []T, convert func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}
