package cluster_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// leanPod has one of everything that the engine reads.
func leanPod() *corev1.Pod {
	requests := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}
	waiting := []corev1.ContainerStatus{{Name: "web", RestartCount: 2, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "web-0", UID: "1", ResourceVersion: "7", Labels: map[string]string{"app": "web"},
			Annotations:     map[string]string{workload.SafeToEvict: "false"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Name: "web", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			NodeName: "a", NodeSelector: map[string]string{"team": "shop"}, Tolerations: []corev1.Toleration{{Key: "shop"}},
			Affinity:                  &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{}},
			TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{TopologyKey: corev1.LabelTopologyZone}},
			Overhead:                  requests.Requests, Resources: &requests, TerminationGracePeriodSeconds: new(int64(90)),
			InitContainers: []corev1.Container{{Name: "proxy", Resources: requests, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
			Containers:     []corev1.Container{{Name: "web", Image: "web:1", Resources: requests, Ports: []corev1.ContainerPort{{HostPort: 80}}}},
			Volumes: []corev1.Volume{
				{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}},
				{Name: "cache", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			},
		},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: "10.0.0.1", InitContainerStatuses: waiting, ContainerStatuses: slices.Clone(waiting),
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, Message: "not yet", LastTransitionTime: metav1.Unix(60, 0)}},
		},
	}
}

func fullPod() *corev1.Pod {
	pod := leanPod()
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet", FieldsV1: &metav1.FieldsV1{Raw: []byte("{}")}}}
	pod.Annotations[corev1.LastAppliedConfigAnnotation] = "{}"
	container := &pod.Spec.Containers[0]
	container.Env, container.Args, container.ReadinessProbe = []corev1.EnvVar{{Name: "A", Value: "b"}}, []string{"serve"}, &corev1.Probe{}
	pod.Spec.Volumes = slices.Insert(pod.Spec.Volumes, 1,
		corev1.Volume{Name: "kube-api-access-x", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{}}})
	pod.Status.ContainerStatuses[0].ImageID = "web@sha256:0"
	return pod
}

func watched(t *testing.T, kube kubernetes.Interface) (*cluster.Cluster, *cluster.View) {
	c, err := cluster.Watch(t.Context(), kube, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	view, err := c.View(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return c, view
}

func TestAViewHoldsWhatTheEngineReadsAndNoMore(t *testing.T) {
	template := corev1.PodTemplateSpec{Spec: fullPod().Spec}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "api", ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "argocd-controller"}}},
		Spec:       appsv1.DeploymentSpec{Template: template},
	}
	_, view := watched(t, fake.NewClientset(fullPod(), deployment))
	if diff := cmp.Diff([]*corev1.Pod{leanPod()}, view.Pods); diff != "" {
		t.Error(diff)
	}
	w := view.Workloads.Get(workload.Ref{Kind: workload.Deployment, Namespace: "shop", Name: "api"})
	if diff := cmp.Diff(&template, w.Template); diff != "" || w.Owner().Tool != "Argo CD" {
		t.Errorf("the Deployment belongs to %q\n%s", w.Owner(), diff)
	}
}

func TestLikePodsShareMemoryAndUnlikeOnesKeepTheirOwn(t *testing.T) {
	twin, other := fullPod(), fullPod()
	twin.Name, other.Name, other.Spec.Containers[0].Image = "web-1", "web-2", "web:2"
	_, view := watched(t, fake.NewClientset(fullPod(), twin, other))
	if len(view.Pods) != 3 {
		t.Fatalf("got %d pods", len(view.Pods))
	}
	if first, last := view.Pods[0].Spec, view.Pods[2].Spec; first.Affinity != last.Affinity || first.Containers[0].Image != "web:1" || last.Containers[0].Image != "web:2" {
		t.Errorf("got %v and %v", first, last)
	}
}

func TestAPatchKeepsWhatAViewLeavesOut(t *testing.T) {
	kube := fake.NewClientset(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: "{}"}},
		Status:     corev1.NodeStatus{Images: []corev1.ContainerImage{{SizeBytes: 1}}},
	})
	c, view := watched(t, kube)
	if seen := view.Node("a"); len(seen.Annotations)+len(seen.Status.Images) > 0 {
		t.Fatalf("the view has the whole node: %v", seen)
	}
	c.Fence = func(context.Context) error { return nil }
	if err := c.ChangeNode(t.Context(), "a", func(node *corev1.Node) { node.Spec.Unschedulable = true }); err != nil {
		t.Fatal(err)
	}
	node, err := kube.CoreV1().Nodes().Get(t.Context(), "a", metav1.GetOptions{})
	if err != nil || !node.Spec.Unschedulable || len(node.Annotations) != 1 || len(node.Status.Images) != 1 {
		t.Errorf("got %v, %v", node, err)
	}
}

// A server that cannot stream a list ignores the page size of one at resource version 0.
func TestWithoutStreamingPodsComeInPages(t *testing.T) {
	var mu sync.Mutex
	var asked []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		query, page := r.URL.Query(), corev1.PodList{}
		switch {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusUnprocessableEntity)
			return
		case query.Has("watch"):
			<-r.Context().Done()
			return
		case strings.HasSuffix(r.URL.Path, "/pods"):
			mu.Lock()
			defer mu.Unlock()
			asked, page.Items = append(asked, r.URL.RawQuery), []corev1.Pod{*fullPod()}
			if query.Has("continue") {
				page.Items[0].Name = "web-1"
			} else {
				page.Continue = "next"
			}
		}
		_ = json.NewEncoder(w).Encode(page)
	}))
	t.Cleanup(server.Close)
	_, view := watched(t, kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}))

	second := leanPod()
	second.Name = "web-1"
	mu.Lock()
	defer mu.Unlock()
	if diff := cmp.Diff([]string{"limit=500", "continue=next&limit=500"}, asked) + cmp.Diff([]*corev1.Pod{leanPod(), second}, view.Pods); diff != "" {
		t.Error(diff)
	}
}
