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
	template := pool.Spec.Template
	labels := scheduling.NewNodeSelectorRequirementsWithMinValues(template.Spec.Requirements...)
	labels.Add(scheduling.NewLabelRequirements(template.Labels).Values()...)
	labels.Add(scheduling.NewRequirement(karpv1.NodePoolLabelKey, corev1.NodeSelectorOpIn, pool.Name))
	return &Target{Name: pool.Name, Labels: labels, Taints: template.Spec.Taints}
}

// Group returns the nodes of a group, given the values that each of their labels takes.
func Group(name string, values map[string][]string, taints []corev1.Taint) *Target {
	labels := scheduling.NewRequirements(scheduling.NewRequirement(karpv1.NodePoolLabelKey, corev1.NodeSelectorOpDoesNotExist))
	for key, list := range values {
		if len(list) > 0 {
			labels.Add(scheduling.NewRequirement(key, corev1.NodeSelectorOpIn, list...))
		}
	}
	return &Target{Name: name, Labels: labels, Taints: taints}
}

// Values returns the values that the target's nodes are known to have for a label.
func (t *Target) Values(key string) []string {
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
	terms := podspec.NodeTerms(spec)
	key, _ := json.Marshal([]any{spec.NodeSelector, terms, spec.Tolerations}) // These types always marshal.
	answer, known := t.answers[string(key)]
	if known {
		return answer
	}
	choices := alternatives(spec.NodeSelector, terms)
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
	return t.Labels.IsCompatible(wanted, scheduling.AllowUndefinedWellKnownLabels)
}

func alternatives(selector map[string]string, terms []corev1.NodeSelectorTerm) []scheduling.Requirements {
	if len(terms) == 0 {
		return []scheduling.Requirements{scheduling.NewLabelRequirements(selector)}
	}
	var choices []scheduling.Requirements
	for _, term := range terms {
		// A term that names a node matches no group or pool as a whole.
		if len(term.MatchFields) > 0 || slices.ContainsFunc(term.MatchExpressions, lacksBound) {
			continue
		}
		choice := scheduling.NewLabelRequirements(selector)
		choice.Add(scheduling.NewNodeSelectorRequirements(term.MatchExpressions...).Values()...)
		choices = append(choices, choice)
	}
	return choices
}

// lacksBound finds the comparisons that Karpenter's parser would panic on.
func lacksBound(r corev1.NodeSelectorRequirement) bool {
	return len(r.Values) == 0 && r.Operator != corev1.NodeSelectorOpExists && r.Operator != corev1.NodeSelectorOpDoesNotExist
}

// AllowsValue reports whether the pod's selectors let it use some node that has this value for the label.
func AllowsValue(spec *corev1.PodSpec, key, value string) bool {
	return slices.ContainsFunc(alternatives(spec.NodeSelector, podspec.NodeTerms(spec)), func(choice scheduling.Requirements) bool {
		return choice.Get(key).Has(value)
	})
}
