// Package manifests writes what a plan creates and patches in the forms that
// kubectl and kustomize read.
package manifests

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/document"
)

// YAML writes one document for each object.
func YAML(w io.Writer, objects []plan.Object) error {
	for _, object := range objects {
		text, err := document.YAML(object)
		if err != nil {
			return fmt.Errorf("%s: %w", object, err)
		}
		if _, err := fmt.Fprintf(w, "---\n%s", text); err != nil {
			return err
		}
	}
	return nil
}

// JSON writes the objects as a v1 List.
func JSON(w io.Writer, objects []plan.Object) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		APIVersion string        `json:"apiVersion"`
		Kind       string        `json:"kind"`
		Items      []plan.Object `json:"items"`
	}{"v1", "List", append([]plan.Object{}, objects...)})
}
