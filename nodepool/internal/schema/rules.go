package schema

import (
	"context"
	"encoding/json"
	"sync"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// rules runs a schema's CEL rules. They are slow and a cluster's pools are much
// alike, so a value that has passed in one place is not checked there again.
type rules struct {
	// root is nil for a schema without rules.
	root *cel.Validator
	// passed holds the cost of each path and value that broke no rule.
	passed sync.Map
}

func newRules(structure *structural.Structural) *rules {
	return &rules{root: cel.NewValidator(structure, true, celconfig.PerCallLimit)}
}

func (r *rules) check(object map[string]any) field.ErrorList {
	if r.root == nil {
		return nil
	}
	errs, _ := r.checkValue(*r.root, nil, object, celconfig.RuntimeCELCostBudget)
	return errs
}

// checkValue also returns what is left of the budget, which is negative once it has run out.
func (r *rules) checkValue(node cel.Validator, path *field.Path, value any, budget int64) (field.ErrorList, int64) {
	encoded, _ := json.Marshal(value) // It was decoded from JSON.
	key := [2]string{path.String(), string(encoded)}
	if cost, passed := r.passed.Load(key); passed && cost.(int64) <= budget {
		return nil, budget - cost.(int64)
	}

	children := node.Properties
	node.Properties = nil
	errs, left := node.Validate(context.Background(), path, nil, value, nil, budget)
	fields, _ := value.(map[string]any)
	for name, child := range children {
		if fields[name] != nil && left >= 0 {
			var more field.ErrorList
			more, left = r.checkValue(child, path.Child(name), fields[name], left)
			errs = append(errs, more...)
		}
	}
	if len(errs) == 0 {
		r.passed.Store(key, budget-left)
	}
	return errs, left
}
