package workload

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
)

// MigrationTaintKey keeps workloads off the new nodes until they are shifted.
const MigrationTaintKey = "karpenter.sh/migrated"

const (
	movedAnnotation = "karpenter-migrate/moved"
	// signatureLabel is on no node. It tells our preference from one that the user wrote.
	signatureLabel = "karpenter-migrate/shift"
)

// MigrationTaint returns the taint that the new pools carry until cutover.
func MigrationTaint() corev1.Taint {
	return corev1.Taint{Key: MigrationTaintKey, Effect: corev1.TaintEffectNoSchedule}
}

// Edit is one change to a pod template. Each can be taken out again without
// touching what others have changed since.
type Edit string

// The edits.
const (
	// Tolerate tolerates the migration taint.
	Tolerate Edit = "tolerate"
	// Prefer asks for a Karpenter node, and lets the pod run on any other.
	Prefer Edit = "prefer"
	// Pin requires a Karpenter node. The first release shifted with it; now it is only recognised and removed.
	Pin Edit = "pin"
	// DoNotDisrupt adds karpenter.sh/do-not-disrupt.
	DoNotDisrupt Edit = "do-not-disrupt"
	// Roll adds an annotation whose only effect is a rollout.
	Roll Edit = "roll"
)

// Shifted reports whether the template has a shift, of this release or of the first.
func Shifted(template *corev1.PodTemplateSpec) bool {
	return Tolerate.In(template) && (Prefer.In(template) || Pin.In(template))
}

// In reports whether the template has the edit.
func (e Edit) In(template *corev1.PodTemplateSpec) bool {
	switch e {
	case Tolerate:
		return slices.ContainsFunc(template.Spec.Tolerations, isMigrationToleration)
	case Prefer:
		affinity := template.Spec.Affinity
		return affinity != nil && affinity.NodeAffinity != nil &&
			slices.ContainsFunc(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution, isPreference)
	case Pin:
		return alwaysRequires(&template.Spec, isPin)
	}
	return template.Annotations[e.annotation()] != ""
}

// Apply makes the edit, unless the template has it.
func (e Edit) Apply(template *corev1.PodTemplateSpec) {
	if e.In(template) {
		return
	}
	switch e {
	case Tolerate:
		template.Spec.Tolerations = append(template.Spec.Tolerations, corev1.Toleration{
			Key: MigrationTaintKey, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule,
		})
	case Prefer:
		terms := &nodeAffinityOf(&template.Spec).PreferredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.PreferredSchedulingTerm{Weight: 100, Preference: corev1.NodeSelectorTerm{
			MatchExpressions: []corev1.NodeSelectorRequirement{onKarpenter, {Key: signatureLabel, Operator: corev1.NodeSelectorOpDoesNotExist}},
		}})
	case Pin:
		RequireNode(&template.Spec, onKarpenter)
	default:
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, e.annotation(), "true")
	}
}

// Revert takes the edit out.
func (e Edit) Revert(template *corev1.PodTemplateSpec) {
	switch e {
	case Tolerate:
		template.Spec.Tolerations = slices.DeleteFunc(template.Spec.Tolerations, isMigrationToleration)
	case Prefer:
		if e.In(template) {
			terms := &template.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
			if *terms = slices.DeleteFunc(*terms, isPreference); len(*terms) == 0 {
				*terms = nil
			}
			dropEmptyAffinity(&template.Spec)
		}
	case Pin:
		if e.In(template) {
			unpin(&template.Spec)
		}
	default:
		delete(template.Annotations, e.annotation())
	}
}

func (e Edit) annotation() string {
	if e == DoNotDisrupt {
		return karpv1.DoNotDisruptAnnotationKey
	}
	return movedAnnotation
}

// RequireNode adds a requirement to every alternative of the pod's required node affinity.
func RequireNode(spec *corev1.PodSpec, requirement corev1.NodeSelectorRequirement) {
	if len(podspec.NodeTerms(spec)) == 0 {
		nodeAffinityOf(spec).RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{}},
		}
	}
	terms := podspec.NodeTerms(spec)
	for i := range terms {
		terms[i].MatchExpressions = append(terms[i].MatchExpressions, requirement)
	}
}

// nodeAffinityOf returns the pod's node affinity, having given it one if it had none.
func nodeAffinityOf(spec *corev1.PodSpec) *corev1.NodeAffinity {
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	return spec.Affinity.NodeAffinity
}

func unpin(spec *corev1.PodSpec) {
	terms := podspec.NodeTerms(spec)
	unconstrained := false
	for i := range terms {
		term := &terms[i]
		// Ours was appended, so an equal one before it is the user's.
		for j, expression := range slices.Backward(term.MatchExpressions) {
			if isPin(expression) {
				term.MatchExpressions = slices.Delete(term.MatchExpressions, j, j+1)
				break
			}
		}
		unconstrained = unconstrained || len(term.MatchExpressions)+len(term.MatchFields) == 0
	}
	// An empty term matches no node, so the whole requirement has to go with it.
	if unconstrained {
		spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
		dropEmptyAffinity(spec)
	}
}

func dropEmptyAffinity(spec *corev1.PodSpec) {
	nodes := spec.Affinity.NodeAffinity
	if nodes.RequiredDuringSchedulingIgnoredDuringExecution == nil && len(nodes.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
		spec.Affinity.NodeAffinity = nil
	}
	if *spec.Affinity == (corev1.Affinity{}) {
		spec.Affinity = nil
	}
}

func isMigrationToleration(t corev1.Toleration) bool { return t.Key == MigrationTaintKey }

var onKarpenter = corev1.NodeSelectorRequirement{Key: karpv1.NodePoolLabelKey, Operator: corev1.NodeSelectorOpExists}

func isPin(r corev1.NodeSelectorRequirement) bool {
	return r.Key == onKarpenter.Key && r.Operator == onKarpenter.Operator
}

func isPreference(term corev1.PreferredSchedulingTerm) bool {
	return slices.ContainsFunc(term.Preference.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Key == signatureLabel })
}

// EditAnnotations returns those of the template's annotations that edits set.
func EditAnnotations(template *corev1.PodTemplateSpec) map[string]string {
	return lo.PickByKeys(template.Annotations, []string{DoNotDisrupt.annotation(), Roll.annotation()})
}
