package nodepool

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	karpenterbootstrap "github.com/aws/karpenter-provider-aws/pkg/providers/amifamily/bootstrap"
	"github.com/pelletier/go-toml/v2"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

// bottlerocketSince gives the minor release in which Karpenter stopped dropping a key of settings.kubernetes.
var bottlerocketSince = map[string]int{
	"device-ownership-from-security-context": 3,
	"eviction-max-pod-grace-period":          5,
	"eviction-soft":                          5,
	"eviction-soft-grace-period":             5,
	"single-process-oom-kill":                5,
	"container-log-max-workers":              6,
	"container-log-monitor-interval":         6,
	"cpu-manager-policy-options":             9,
	"hostname-override-source":               9,
	"ids-per-pod":                            9,
	"log-level":                              9,
	"memory-manager-policy":                  10,
	"topology-manager-policy-options":        13,
}

// checkBottlerocket reports the settings that would not survive Karpenter,
// which reads settings.kubernetes into a type of its own and writes that back.
func (c *conversion) checkBottlerocket(text string) {
	var document struct {
		Settings struct{ Kubernetes map[string]any }
	}
	if toml.Unmarshal([]byte(text), &document) != nil {
		return // reported when it was parsed
	}
	settings := document.Settings.Kubernetes
	present := slices.Sorted(maps.Keys(settings))
	if c.class.Kubelet.EvictionSoft != nil {
		present = append(present, "eviction-soft")
	}
	if c.class.Kubelet.EvictionMaxPodGracePeriod != nil {
		present = append(present, "eviction-max-pod-grace-period")
	}
	for _, key := range present {
		entry := nodegroup.Entry{Setting: "userData", Value: "settings.kubernetes." + key,
			Fate: nodegroup.NoEquivalent, Code: "user-data-setting-dropped"}
		var unknown *toml.StrictMissingError
		switch err := decodeAsKarpenter(key, settings[key]); {
		case errors.As(err, &unknown):
			entry.Note = fmt.Sprintf("Karpenter does not know all of %q in the user data, and would drop what it does not.", entry.Value)
		case err != nil:
			entry.Code = "user-data-invalid-value"
			entry.Note = fmt.Sprintf("Karpenter expects another type of value for %q in the user data, and would launch no node.", entry.Value)
		case c.env.minor < bottlerocketSince[key]:
			entry.Note = fmt.Sprintf("Karpenter drops %q from the user data before release 1.%d.", entry.Value, bottlerocketSince[key])
		default:
			continue
		}
		c.record(entry)
	}
}

func decodeAsKarpenter(key string, value any) error {
	if value == nil {
		return nil
	}
	text, err := toml.Marshal(map[string]any{key: value})
	if err != nil {
		return err
	}
	return toml.NewDecoder(strings.NewReader(string(text))).DisallowUnknownFields().Decode(&karpenterbootstrap.BottlerocketKubernetes{})
}
