package migrate_test

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

type manifest interface {
	metav1.Object
	runtime.Object
}

// app is a workload as its owners know it.
type app struct {
	workload.Ref
	// manifest is what their repository holds, and image what they last deployed.
	manifest manifest
	image    string
	// troubles are what makes it awkward to move, each with its fix.
	troubles map[string]func()

	arrived, undoable, disturbed bool
	// redeployed is set if they changed its template during the present run.
	redeployed bool
	// ownMarks is set once they have put our edits in its template themselves, by an undo or a copy.
	ownMarks bool
}

func appOf(object metav1.Object) *app {
	meta := metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), Labels: object.GetLabels()}
	w := &app{Ref: workload.Ref{Namespace: meta.Namespace, Name: meta.Name}, troubles: map[string]func(){}}
	switch object := object.(type) {
	case *appsv1.Deployment:
		w.Kind, w.undoable = workload.Deployment, true
		w.manifest = &appsv1.Deployment{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: meta, Spec: *object.Spec.DeepCopy()}
	case *appsv1.StatefulSet:
		w.Kind = workload.StatefulSet
		w.manifest = &appsv1.StatefulSet{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"}, ObjectMeta: meta, Spec: *object.Spec.DeepCopy()}
	}
	w.image = w.template().Spec.Containers[0].Image
	return w
}

func (w *app) template() *corev1.PodTemplateSpec { return workload.TemplateOf(w.manifest) }

func (w *app) edit(change func(*corev1.PodTemplateSpec)) *app {
	change(w.template())
	return w
}

func (w *app) replicas() int32 { return replicasOf(w.manifest) }

func replicasOf(object manifest) int32 {
	if set, ok := object.(*appsv1.StatefulSet); ok {
		return *set.Spec.Replicas
	}
	return *object.(*appsv1.Deployment).Spec.Replicas
}

func (w *app) suffer(trouble string, fix func()) { w.troubles[trouble] = fix }

func (w *app) fix() {
	for _, trouble := range slices.Sorted(maps.Keys(w.troubles)) {
		if fix := w.troubles[trouble]; fix != nil {
			fix()
		}
	}
	clear(w.troubles)
}

// marksIn returns the words of ours that are in a template. The first two are those of a shift.
func marksIn(template *corev1.PodTemplateSpec) []string {
	text := asJSON(template)
	return lo.Filter([]string{migrationTaint, karpv1.NodePoolLabelKey, karpv1.DoNotDisruptAnnotationKey, "karpenter-migrate"},
		func(mark string, _ int) bool { return strings.Contains(text, mark) })
}

// pick returns one of the apps that suit, or nil.
func (d *disturber) pick(suits func(*app) bool) *app {
	some := lo.Filter(d.apps, func(w *app, _ int) bool { return suits(w) })
	if len(some) == 0 {
		return nil
	}
	return some[d.random.IntN(len(some))]
}

func (d *disturber) live(w *app) manifest {
	if w.Kind == workload.StatefulSet {
		return must(d.kube.AppsV1().StatefulSets(w.Namespace).Get(d.t.Context(), w.Name, metav1.GetOptions{}))
	}
	return must(d.kube.AppsV1().Deployments(w.Namespace).Get(d.t.Context(), w.Name, metav1.GetOptions{}))
}

func (d *disturber) podsOf(w *app) []corev1.Pod {
	pods := must(d.kube.CoreV1().Pods(w.Namespace).List(d.t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + w.Name})).Items
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}
