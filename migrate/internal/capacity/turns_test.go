package capacity

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func TestEvictionsTakeTurnsWhereRoomsAreNotAlike(t *testing.T) {
	// room is on a node of the pool. With selects, the pod runs nowhere else.
	room := func(name, cpu, pool string, selects bool) vacancy {
		labels := map[string]string{"pool": pool}
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
		}}}}
		if selects {
			pod.Spec.NodeSelector = labels
		}
		return vacancy{pod: pod, since: time.Now(), ref: workload.Ref{Name: name}, node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}}}
	}
	withVolume := room("db", "1", "a", false)
	withVolume.pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
	for name, c := range map[string]struct {
		open, next vacancy
		waits      bool
	}{
		"a small pod could take a large one's room": {room("large", "2", "a", false), room("small", "1", "a", false), true},
		"and the other way round":                   {room("small", "1", "a", false), room("large", "2", "a", false), true},
		"a free pod could take a pinned one's":      {room("pinned", "1", "a", true), room("free", "1", "b", false), true},
		"a volume ties a pod to its own room":       {withVolume, room("free", "1", "a", false), true},
		"alike pods can swap":                       {room("one", "1", "a", false), room("two", "1", "b", false), false},
		"neither can run on the other's node":       {room("large", "2", "a", true), room("small", "1", "b", true), false},
		"replicas of one workload":                  {withVolume, withVolume, false},
	} {
		if _, waits := outOfTurn([]vacancy{c.open}, c.next); waits != c.waits {
			t.Errorf("%s: waits is %t", name, waits)
		}
	}
}
