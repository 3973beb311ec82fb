package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

func (s *Set) attachHPAs(hpas []*autoscalingv2.HorizontalPodAutoscaler) {
	for _, hpa := range hpas {
		target := hpa.Spec.ScaleTargetRef
		w := s.byRef[Ref{target.Kind, hpa.Namespace, target.Name}]
		if w == nil {
			continue
		}
		w.HPA = hpa
		// A manifest that leaves the count to its HPA will run the HPA's minimum.
		if leavesReplicasUnset(w.Object) {
			w.Replicas = ptr.Deref(hpa.Spec.MinReplicas, 1)
		}
	}
}

func leavesReplicasUnset(object metav1.Object) bool {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return object.Spec.Replicas == nil
	case *appsv1.StatefulSet:
		return object.Spec.Replicas == nil
	}
	return false
}

// labelKey finds selectors by one label that they require. Selectors that
// require none are filed under their namespace alone.
type labelKey struct{ namespace, key, value string }

func (s *Set) attachPDBs(pdbs []*policyv1.PodDisruptionBudget) {
	selectors := make([]labels.Selector, len(pdbs))
	byLabel := map[labelKey][]int{}
	for i, pdb := range pdbs {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		if err != nil || pdb.Spec.Selector == nil {
			continue
		}
		selectors[i] = selector
		// File it under its least used label, to keep the lists short.
		filed := labelKey{namespace: pdb.Namespace}
		for key, value := range pdb.Spec.Selector.MatchLabels {
			if candidate := (labelKey{pdb.Namespace, key, value}); filed.key == "" || len(byLabel[candidate]) < len(byLabel[filed]) {
				filed = candidate
			}
		}
		byLabel[filed] = append(byLabel[filed], i)
	}
	for _, w := range s.All {
		var matched []int
		for _, set := range w.LabelSets() {
			candidates := slices.Clone(byLabel[labelKey{namespace: w.Ref.Namespace}])
			for key, value := range set {
				candidates = append(candidates, byLabel[labelKey{w.Ref.Namespace, key, value}]...)
			}
			matched = append(matched, slices.DeleteFunc(candidates, func(i int) bool { return !selectors[i].Matches(set) })...)
		}
		slices.Sort(matched)
		for _, i := range slices.Compact(matched) {
			w.PDBs = append(w.PDBs, pdbs[i])
		}
	}
}

func (s *Set) attachClaims(claims []*corev1.PersistentVolumeClaim) {
	byName := make(map[types.NamespacedName]*corev1.PersistentVolumeClaim, len(claims))
	for _, claim := range claims {
		byName[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	}
	for _, w := range s.All {
		attach := func(volumes []corev1.Volume) {
			for i := range volumes {
				if source := volumes[i].PersistentVolumeClaim; source != nil {
					claim := byName[types.NamespacedName{Namespace: w.Ref.Namespace, Name: source.ClaimName}]
					if claim != nil && !slices.Contains(w.Claims, claim) {
						w.Claims = append(w.Claims, claim)
					}
				}
			}
		}
		attach(w.Template.Spec.Volumes)
		for _, pod := range w.Pods {
			attach(pod.Spec.Volumes)
		}
	}
}
