package planfile

import (
	"encoding/json"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// The phases of a plan that optimize wrote.
const (
	// Tune widens the pools, and replaces their nodes with fewer and cheaper ones.
	Tune = "tune"
	// Calm gives the pools the settings that they keep.
	Calm = "calm"
)

// The kinds of step of such a plan.
const (
	// TunePools gives the NodePools in Objects that form, and creates those that Tuning has no earlier form of.
	TunePools StepKind = "tune-pools"
	// ReplaceNodes drains the nodes of Pools, for as long as that makes them cheaper. Which ones is worked out as it goes.
	ReplaceNodes StepKind = "replace-nodes"
)

// TunedAnnotation names, on a NodePool, the phase of a tuning that last changed it.
const TunedAnnotation = "karpenter-migrate/tuned"

// Noun is what to call that which the plan carries out.
func (p *Plan) Noun() string { return lo.Ternary(p.Tuning == nil, "migration", "tuning") }

// SettledPhase names the phase after which the plan's objects have the forms that they keep.
func (p *Plan) SettledPhase() string { return lo.Ternary(p.Tuning == nil, Finalize, Calm) }

// Tuning is what a plan that optimize wrote changes.
type Tuning struct {
	Levers []string    `json:"levers"`
	Pools  []TunedPool `json:"pools"`
	// Committed are the families that are paid for whether they run or not.
	Committed []string `json:"committed,omitempty"`
	// Diversions are for the workloads' owners to commit. No step makes them, since they have to outlast every deploy.
	Diversions []Diversion `json:"diversions,omitempty"`
}

// TunedPool is a NodePool that the plan changes or creates.
type TunedPool struct {
	Name string `json:"name"`
	// Before is the form that the changes start from. It is nil for a pool that the plan creates.
	Before *Object `json:"before,omitempty"`
	// Owner is the tool that holds the pool's source, and so has to make the change.
	Owner string `json:"owner,omitempty"`
}

// Diversion is the addition to a pod template that sends its pods to new pools or, with no selector, lets a DaemonSet run there.
type Diversion struct {
	Workload     workload.Ref        `json:"workload"`
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations"`
	Owner        string              `json:"owner,omitempty"`
}

// Patch returns, as JSON, what the pod's spec has to have besides its own.
func (d Diversion) Patch() string {
	patch, _ := json.Marshal(struct { // Neither field can fail to encode.
		NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
		Tolerations  []corev1.Toleration `json:"tolerations"`
	}{d.NodeSelector, d.Tolerations})
	return string(patch)
}

// In reports whether the pod's spec has the addition.
func (d Diversion) In(spec *corev1.PodSpec) bool {
	return lo.EveryBy(lo.Entries(d.NodeSelector), func(label lo.Entry[string, string]) bool { return spec.NodeSelector[label.Key] == label.Value }) &&
		lo.EveryBy(d.Tolerations, func(wanted corev1.Toleration) bool {
			return slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == wanted.Key })
		})
}
