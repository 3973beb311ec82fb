package plan_test

import (
	"encoding/json"
	"strings"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func TestAManifestHoldsNothingThatWasNotSet(t *testing.T) {
	objects := planOf(t, smallCluster(), "").ObjectsAfter(plan.Finalize)
	if len(objects) == 0 {
		t.Fatal("the plan creates nothing")
	}
	for _, object := range objects {
		text := string(must(json.Marshal(object))(t))
		for _, unset := range []string{":null", ":{}", `"status"`} {
			if strings.Contains(text, unset) {
				t.Errorf("%s holds %s: %s", object, unset, text)
			}
		}
	}
}

func TestAManifestKeepsAnEmptySelector(t *testing.T) {
	pdb := &policyv1.PodDisruptionBudget{Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}
	expect(t, "manifest", string(must(json.Marshal(plan.Object{PDB: pdb}))(t)),
		`{"apiVersion":"policy/v1","kind":"PodDisruptionBudget","spec":{"selector":{}}}`)
}
