package schema

import (
	"fmt"
	"slices"
	"testing"

	awsapis "github.com/aws/karpenter-provider-aws/pkg/apis"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"
)

// One Schema sees good and bad values in every mix, and must answer as the API server's validator does.
func TestRememberingChangesNoAnswer(t *testing.T) {
	const class = `{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: a},
  spec: {amiSelectorTerms: [{alias: al2023@latest}], subnetSelectorTerms: %s, securityGroupSelectorTerms: %s, %s, kubelet: %s}}`
	// The last selects security groups, but not subnets.
	terms := []string{`[{tags: {a: b}}]`, `[]`, `[{name: a}]`}
	compiled := compileKind(t, "EC2NodeClass")
	rejected := 0
	for _, subnets := range terms {
		for _, groups := range terms {
			for _, identity := range []string{"role: a", "role: a, instanceProfile: b"} {
				for _, kubelet := range []string{"{maxPods: 10}", "{evictionSoft: {memory.available: 5%}}", "{evictionHard: {typo: 5%}}"} {
					var object map[string]any
					if err := yaml.UnmarshalStrict(fmt.Appendf(nil, class, subnets, groups, identity, kubelet), &object); err != nil {
						t.Fatal(err)
					}
					want, _ := compiled.rules.root.Validate(t.Context(), nil, compiled.structure, object, nil, celconfig.RuntimeCELCostBudget)
					if got := compiled.rules.check(object); !slices.Equal(texts(got), texts(want)) {
						t.Errorf("%v:\ngot  %v\nwant %v", object, got, want)
					}
					rejected += min(len(want), 1)
				}
			}
		}
	}
	if rejected != 52 {
		t.Errorf("%d of the 54 classes were rejected, and all but two should be", rejected)
	}
}

func compileKind(t *testing.T, kind string) *Schema {
	for _, crd := range awsapis.CRDs {
		if crd.Spec.Names.Kind == kind {
			compiled, err := Compile(crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
			if err != nil {
				t.Fatal(err)
			}
			return compiled
		}
	}
	t.Fatalf("there is no CRD for %s", kind)
	return nil
}

func texts(errs field.ErrorList) []string {
	var all []string
	for _, err := range errs {
		all = append(all, err.Field+": "+err.Detail)
	}
	slices.Sort(all)
	return all
}
