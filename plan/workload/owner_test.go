package workload_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func TestOwner(t *testing.T) {
	type keys = map[string]string
	helm := keys{"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "web"}
	for _, test := range []struct {
		meta    metav1.ObjectMeta
		want    string
		reverts bool
	}{
		{metav1.ObjectMeta{Labels: keys{"app.kubernetes.io/instance": "web"}}, "", false},
		{metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: "ConfigMap", Name: "anchor"}}}, "", false},
		{metav1.ObjectMeta{Labels: helm}, "Helm (web)", false},
		{metav1.ObjectMeta{Labels: helm, Annotations: keys{"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/web"}}, "Argo CD (shop)", true},
		{metav1.ObjectMeta{Labels: helm, ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "argocd-controller"}}}, "Argo CD (web)", true},
		{metav1.ObjectMeta{Labels: keys{"helm.toolkit.fluxcd.io/name": "web"}}, "Flux (web)", true},
		{metav1.ObjectMeta{Labels: keys{"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}, "Flux (apps)", false},
		{metav1.ObjectMeta{Labels: keys{"eks.amazonaws.com/component": "coredns"}}, "EKS add-on (coredns)", false},
		{metav1.ObjectMeta{Labels: helm, OwnerReferences: []metav1.OwnerReference{{Kind: "Prometheus", Name: "main", Controller: new(true)}}}, "operator (Prometheus/main)", true},
	} {
		if got := (&workload.Workload{Object: &test.meta}).Owner(); got.String() != test.want || got.Reverts != test.reverts {
			t.Errorf("%v: got %+v, want %q with Reverts %t", &test.meta, got, test.want, test.reverts)
		}
	}
}
