package capacity

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// Each letter is a need and names its zone. A capital has room.
func TestRoomGoesToTheEarliestNeedOfItsKind(t *testing.T) {
	for before, want := range map[string]string{"aA": "Aa", "Aa": "Aa", "aB": "aB", "aAA": "AAa", "abBaA": "ABbaa", "aaA": "Aaa"} {
		room, objects := NewReserver(nil), &snapshot.Kubernetes{Nodes: []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "new"}}}}
		var needs []Need
		for i, letter := range strings.Split(before, "") {
			name, zone := before[:i+1], strings.ToLower(letter)
			built := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: plan.Namespace, Name: name, Labels: map[string]string{cluster.PlaceholderLabel: name}},
				Spec:       corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelTopologyZone: zone}},
			}
			live := built.DeepCopy()
			if letter != zone {
				live.Spec.NodeName = "new"
			}
			room.held[name], objects.Pods = reservation{pod: built}, append(objects.Pods, live)
			needs = append(needs, Need{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name)}}})
		}
		view := cluster.NewView(objects)
		room.ServeInOrder(view, needs)
		var got strings.Builder
		for _, need := range needs {
			letter := room.held[need.key()].pod.Spec.NodeSelector[corev1.LabelTopologyZone]
			if room.NodeFor(view, need) != nil {
				letter = strings.ToUpper(letter)
			}
			got.WriteString(letter)
		}
		if got.String() != want {
			t.Errorf("%s became %s, want %s", before, got.String(), want)
		}
	}
}
