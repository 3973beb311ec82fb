package nodepool

import (
	"k8s.io/apimachinery/pkg/util/version"
)

// The Karpenter 1.x releases in which the features that we use appeared.
const (
	sinceReservations       = 3
	sinceBottlerocketNeuron = 3
	sinceSSMParameter       = 4
	sinceAL2023ArmNvidia    = 4
	sinceInitializationRate = 5
	sinceCapacityBlocks     = 6
	sinceReservationsOn     = 6
	sincePrefixCount        = 8
	sinceKubernetesLabels   = 9
	sinceTenancy            = 9
	sinceWindows2025        = 9
	sinceNodeLimit          = 11
	sincePlacementGroups    = 11
	sinceInterfaces         = 11
	sinceConnectionTracking = 13
	sinceCPUOptions         = 13
	newestMinor             = 14
)

func karpenterMinor(text string) int {
	parsed, err := version.ParseGeneric(text)
	switch {
	case err != nil || parsed.Major() > 1:
		return newestMinor
	case parsed.Major() == 0:
		return 0
	default:
		return int(parsed.Minor())
	}
}

// supports reports whether the target Karpenter has a feature, and records
// the setting as lost, under the given code, when it does not.
func (c *conversion) supports(since int, setting, value, code string) bool {
	if c.env.minor >= since {
		return true
	}
	c.dropped(setting, value, code, "%s (%s) needs Karpenter 1.%d, and the plan is for 1.%d, so new nodes would not have it.",
		setting, value, since, c.env.minor)
	return false
}
