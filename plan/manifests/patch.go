package manifests

import (
	"encoding/json"
	"maps"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// patch returns a strategic merge patch that leads to the target from any of
// the sources, or nil if they all equal it. Every list that it holds is one that
// such a patch replaces whole, or is the one container, so a merge patch serves.
func patch(ref workload.Ref, target state, sources ...state) (map[string]any, error) {
	wanted, err := target.manifest(ref)
	if err != nil {
		return nil, err
	}
	merged := []byte("{}")
	for _, source := range sources {
		from, err := source.manifest(ref)
		if err != nil {
			return nil, err
		}
		difference, err := jsonpatch.CreateMergePatch(from, wanted)
		if err != nil {
			return nil, err
		}
		if merged, err = jsonpatch.MergeMergePatches(merged, difference); err != nil {
			return nil, err
		}
	}
	var fields map[string]any
	if err := json.Unmarshal(merged, &fields); err != nil {
		return nil, err
	}
	if target.deleted {
		fields = map[string]any{"$patch": "delete"}
	}
	if len(fields) == 0 {
		return nil, nil
	}
	fields["apiVersion"], fields["kind"] = "apps/v1", ref.Kind
	if ref.Kind == workload.CronJob {
		fields["apiVersion"] = "batch/v1"
	}
	fields["metadata"] = map[string]string{"namespace": ref.Namespace, "name": ref.Name}
	return fields, nil
}

func (s state) manifest(ref workload.Ref) ([]byte, error) {
	// The map is there even when empty, so that a patch removes one annotation and not all.
	annotations := map[string]string{}
	maps.Copy(annotations, s.template.Annotations)
	spec := map[string]any{"replicas": s.replicas, "template": map[string]any{
		"metadata": map[string]any{"annotations": annotations}, "spec": s.template.Spec,
	}}
	if ref.Kind == workload.CronJob {
		spec = map[string]any{"jobTemplate": map[string]any{"spec": spec}}
	}
	return json.Marshal(map[string]any{"spec": spec})
}
