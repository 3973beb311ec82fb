package userdata

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

func (r *reader) addLabel(key, value string, at source) {
	switch {
	case key == "alpha.eksctl.io/instance-id" && isComputed(value):
		r.lost(at, "", "a NodePool's labels are the same on every node; the node's providerID holds the instance ID")
	case !isComputed(key) && isLifecycle(value) && len(content.IsLabelKey(key)) == 0:
		r.LifecycleLabels = append(r.LifecycleLabels, key)
	case isComputed(key + value):
		r.lost(at, "user-data-computed-at-boot", "this label is computed at boot, so the NodePool cannot carry it")
	case len(content.IsLabelKey(key))+len(content.IsLabelValue(value)) > 0:
		r.invalid(at, "this is not a valid label")
	default:
		put(&r.Labels, key, value)
		r.converted(at, "NodePool.labels")
	}
}

// addTaint reads key=value:Effect or key:Effect.
func (r *reader) addTaint(l *layer, text string, at source) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	switch {
	case isComputed(text):
		r.lost(at, "user-data-computed-at-boot", "this taint is computed at boot, so the NodePool cannot carry it")
	case !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect):
		r.invalid(at, "a taint's effect must be NoSchedule, PreferNoSchedule or NoExecute")
	case len(content.IsLabelKey(key))+len(content.IsLabelValue(value)) > 0:
		r.invalid(at, "this is not a valid taint")
	default:
		l.taints = slices.DeleteFunc(l.taints, func(t Taint) bool { return t.Key == key && t.Effect == effect })
		l.taints = append(l.taints, Taint{key, value, effect})
		r.converted(at, "NodePool.taints")
	}
}
