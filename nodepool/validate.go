package nodepool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	awsapis "github.com/aws/karpenter-provider-aws/pkg/apis"
	"github.com/samber/lo/parallel"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodepool/internal/schema"
)

// Validator checks NodePools and EC2NodeClasses offline, as an API server would.
// It is safe for concurrent use.
type Validator struct {
	schemas map[string]func() (*schema.Schema, error)
}

// Compiling the CEL rules is slow, so it happens once, and only when needed.
var builtInSchemas = lazySchemas(awsapis.CRDs)

// NewValidator validates against the given CRDs, and against those of the
// newest Karpenter for a kind that has no v1 schema among them.
func NewValidator(crds []*apiextensionsv1.CustomResourceDefinition) *Validator {
	return &Validator{schemas: lazySchemas(crds)}
}

func lazySchemas(crds []*apiextensionsv1.CustomResourceDefinition) map[string]func() (*schema.Schema, error) {
	schemas := map[string]func() (*schema.Schema, error){}
	for _, crd := range crds {
		for _, version := range crd.Spec.Versions {
			if version.Name == "v1" && version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
				schemas[crd.Spec.Names.Kind] = sync.OnceValues(func() (*schema.Schema, error) {
					return schema.Compile(version.Schema.OpenAPIV3Schema)
				})
			}
		}
	}
	return schemas
}

func (v *Validator) compiler(kind string) func() (*schema.Schema, error) {
	if own := v.schemas[kind]; own != nil {
		return own
	}
	return builtInSchemas[kind]
}

// compileBoth compiles the two kinds' rules side by side. Validate reports any failure.
func (v *Validator) compileBoth() {
	parallel.ForEach([]string{"NodePool", "EC2NodeClass"}, func(kind string, _ int) { _, _ = v.compiler(kind)() })
}

// Validate checks anything that marshals to a NodePool or an EC2NodeClass.
// A field that the CRD lacks is an error, since the server would drop it.
func (v *Validator) Validate(object any) error {
	manifest, err := Manifest(object)
	if err != nil {
		return err
	}
	kind, _ := manifest["kind"].(string)
	compile := v.compiler(kind)
	if compile == nil {
		return fmt.Errorf("no Karpenter CRD for kind %s", cmp.Or(kind, "(none)"))
	}
	compiled, err := compile()
	if err != nil {
		return fmt.Errorf("reading the %s CRD: %w", kind, err)
	}
	if err := compiled.Validate(manifest); err != nil {
		return err
	}
	if pool, ok := object.(*karpv1.NodePool); ok {
		return validateAsController(pool)
	}
	return nil
}

// validateAsController finds what the server accepts but Karpenter cannot use.
func validateAsController(pool *karpv1.NodePool) error {
	// A NodeClaim has a requirement for each of these, and for its pool and class.
	const mostRequirements = 100 - 2
	if count := len(pool.Spec.Template.Labels) + len(pool.Spec.Template.Spec.Requirements); count > mostRequirements {
		return fmt.Errorf("spec.template has %d labels and requirements, and Karpenter can launch with at most %d", count, mostRequirements)
	}
	if err := pool.RuntimeValidate(context.Background()); err != nil {
		// Karpenter finds label errors in map order.
		return errors.New(strings.Join(sortedSet(strings.Split(err.Error(), "; ")), "; "))
	}
	return nil
}
