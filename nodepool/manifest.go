package nodepool

import (
	"encoding/json"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Manifest returns a Kubernetes object as a user would write it: without the
// status, nulls and empty metadata that typed objects marshal. Other empty
// mappings stay, since they can have a meaning: an empty selector selects everything.
func Manifest(object any) (map[string]any, error) {
	text, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	var manifest map[string]any
	if err := utiljson.Unmarshal(text, &manifest); err != nil {
		return nil, err
	}
	delete(manifest, "status")
	dropUnset(manifest)
	return manifest, nil
}

func dropUnset(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			dropUnset(child)
			if fields, isMapping := child.(map[string]any); child == nil || key == "metadata" && isMapping && len(fields) == 0 {
				delete(value, key)
			}
		}
	case []any:
		for _, child := range value {
			dropUnset(child)
		}
	}
}
