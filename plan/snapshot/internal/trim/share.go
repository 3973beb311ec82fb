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
	resources  pool[corev1.ResourceRequirements]
	labels     pool[map[string]string]
	owners     pool[[]metav1.OwnerReference]
	volumes    pool[[]corev1.Volume]
	affinities pool[*corev1.Affinity]
}

type pool[T any] map[[sha256.Size]byte]T

// first returns the earliest value that was offered with the same content.
func (p *pool[T]) first(value T, content interface{ Marshal() ([]byte, error) }) T {
	encoded, err := content.Marshal()
	if err != nil {
		return value
	}
	key := sha256.Sum256(encoded)
	if earlier, found := (*p)[key]; found {
		return earlier
	}
	if *p == nil {
		*p = pool[T]{}
	}
	(*p)[key] = value
	return value
}

func (s *shared) sharePod(p *corev1.Pod) {
	s.shareSpec(&p.Spec)
	s.shareLabels(&p.ObjectMeta)
	p.Status = s.statuses.first(p.Status, &p.Status)
	p.Namespace, p.GenerateName = unique.Make(p.Namespace).Value(), unique.Make(p.GenerateName).Value()
	p.OwnerReferences = s.owners.first(p.OwnerReferences, &metav1.ObjectMeta{OwnerReferences: p.OwnerReferences})
}

func (s *shared) shareLabels(meta *metav1.ObjectMeta) {
	for _, set := range []*map[string]string{&meta.Labels, &meta.Annotations} {
		if len(*set) > 0 {
			*set = s.labels.first(*set, &metav1.ObjectMeta{Labels: *set})
		}
	}
}

// shareSpec sets aside what differs among one controller's pods, so that they can share the rest.
func (s *shared) shareSpec(spec *corev1.PodSpec) {
	node, hostname, volumes, affinity := spec.NodeName, spec.Hostname, spec.Volumes, spec.Affinity
	spec.NodeName, spec.Hostname, spec.Volumes, spec.Affinity = "", "", nil, nil
	known := len(s.specs)
	*spec = s.specs.first(*spec, spec)
	if isNew := len(s.specs) > known; isNew {
		for c := range allContainers(spec) {
			c.Resources = s.resources.first(c.Resources, &c.Resources)
		}
	}
	spec.NodeName, spec.Hostname = node, hostname
	if len(volumes) > 0 {
		spec.Volumes = s.volumes.first(volumes, &corev1.PodSpec{Volumes: volumes})
	}
	if affinity != nil {
		spec.Affinity = s.affinities.first(affinity, affinity)
	}
}
