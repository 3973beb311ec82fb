package trim

import (
	"crypto/sha256"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// shared holds the first copy of each part that pods have in common.
type shared struct {
	specs      pool[corev1.PodSpec]
	statuses   pool[corev1.PodStatus]
	labels     pool[map[string]string]
	owners     pool[[]metav1.OwnerReference]
	volumes    pool[[]corev1.Volume]
	affinities pool[*corev1.Affinity]
}

func newShared() shared {
	return shared{
		pool[corev1.PodSpec]{}, pool[corev1.PodStatus]{}, pool[map[string]string]{},
		pool[[]metav1.OwnerReference]{}, pool[[]corev1.Volume]{}, pool[*corev1.Affinity]{},
	}
}

type pool[T any] map[[sha256.Size]byte]T

// first returns the earliest value that was offered with the same content.
func (p pool[T]) first(value T, content interface{ Marshal() ([]byte, error) }) T {
	encoded, err := content.Marshal()
	if err != nil {
		return value
	}
	key := sha256.Sum256(encoded)
	if earlier, found := p[key]; found {
		return earlier
	}
	p[key] = value
	return value
}

func (s *shared) sharePod(p *corev1.Pod) {
	s.shareSpec(&p.Spec)
	p.Status = s.statuses.first(p.Status, &p.Status)
	p.Namespace, p.GenerateName = unique.Make(p.Namespace).Value(), unique.Make(p.GenerateName).Value()
	for _, set := range []*map[string]string{&p.Labels, &p.Annotations} {
		if len(*set) > 0 {
			*set = s.labels.first(*set, &metav1.ObjectMeta{Labels: *set})
		}
	}
	p.OwnerReferences = s.owners.first(p.OwnerReferences, &metav1.ObjectMeta{OwnerReferences: p.OwnerReferences})
}

// shareSpec sets aside what differs among one controller's pods, so that they can share the rest.
func (s *shared) shareSpec(spec *corev1.PodSpec) {
	common := *spec
	common.NodeName, common.Hostname, common.Volumes, common.Affinity = "", "", nil, nil
	common = s.specs.first(common, &common)
	common.NodeName, common.Hostname = spec.NodeName, spec.Hostname
	common.Volumes = s.volumes.first(spec.Volumes, &corev1.PodSpec{Volumes: spec.Volumes})
	if spec.Affinity != nil {
		common.Affinity = s.affinities.first(spec.Affinity, spec.Affinity)
	}
	*spec = common
}
