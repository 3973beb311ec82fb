// Package placement says which groups and pools a pod's selectors and
// tolerations let it use. It does not weigh resources.
package placement

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Target is the nodes of one group or pool.
type Target struct {
	Name string
	// Labels leaves out the well-known labels whose values are not known.
	Labels scheduling.Requirements
	Taints []corev1.Taint
}

// Pool returns the nodes that a pool launches.
func Pool(pool *karpv1.NodePool) *Target {
	return &Target{Name: pool.Name, Labels: workload.PoolLabels(pool), Taints: pool.Spec.Template.Spec.Taints}
}

// Group returns the nodes of a group, given the values that each of their labels takes.
func Group(name string, values map[string][]string, taints []corev1.Taint) *Target {
	labels := scheduling.NewRequirements(scheduling.NewRequirement(karpv1.NodePoolLabelKey, corev1.NodeSelectorOpDoesNotExist))
	for key, list := range values {
		if len(list) > 0 {
			labels.Add(scheduling.NewRequirement(workload.NormalizedLabel(key), corev1.NodeSelectorOpIn, list...))
		}
	}
	return &Target{Name: name, Labels: labels, Taints: taints}
}

// Values returns the values that the target's nodes are known to have for a label.
func (t *Target) Values(key string) []string {
	key = workload.NormalizedLabel(key)
	if !t.Labels.Has(key) || t.Labels.Get(key).Operator() != corev1.NodeSelectorOpIn {
		return nil
	}
	return t.Labels.Get(key).Values()
}

// Targets answers for many pods, working out each distinct set of rules once.
type Targets struct {
	All     []*Target
	answers map[string]Answer
}

// Answer lists targets in the order of Targets.All.
type Answer struct {
	// Selected targets match the pod's node selector and required node affinity.
	Selected []*Target
	// Usable targets are the selected ones whose taints it tolerates.
	Usable []*Target
}

// For returns the targets that a pod may use.
func (t *Targets) For(spec *corev1.PodSpec) Answer {
	key, _ := json.Marshal([]any{spec.NodeSelector, podspec.NodeTerms(spec), spec.Tolerations}) // These types always marshal.
	answer, known := t.answers[string(key)]
	if known {
		return answer
	}
	choices := workload.NodeRequirements(spec)
	for _, target := range t.All {
		if !slices.ContainsFunc(choices, target.satisfies) {
			continue
		}
		answer.Selected = append(answer.Selected, target)
		if workload.Tolerates(spec, target.Taints...) {
			answer.Usable = append(answer.Usable, target)
		}
	}
	if t.answers == nil {
		t.answers = map[string]Answer{}
	}
	t.answers[string(key)] = answer
	return answer
}

func (t *Target) satisfies(wanted scheduling.Requirements) bool {
	return workload.Satisfies(t.Labels, wanted)
}

// AllowsValue reports whether the pod's selectors let it use some node that has this value for the label.
func AllowsValue(spec *corev1.PodSpec, key, value string) bool {
	return slices.ContainsFunc(workload.NodeRequirements(spec), func(choice scheduling.Requirements) bool {
		return choice.Get(workload.NormalizedLabel(key)).Has(value)
	})
}
