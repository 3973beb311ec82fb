package nodegroup

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"k8s.io/apimachinery/pkg/labels"
)

// Assumed returns the settings whose change by others makes a plan stale. It
// has a key only for what the input showed, and takes nothing from the nodes.
func (g *Group) Assumed() map[string]string {
	assumed := map[string]string{}
	if g.Managed && g.Nodegroup == nil {
		return assumed
	}
	shown := func(key, value string) {
		if value != "" {
			assumed[key] = value
		}
	}
	if !g.Managed || g.Nodegroup.ScalingConfig != nil {
		assumed["minSize"], assumed["maxSize"] = strconv.Itoa(int(g.Min)), strconv.Itoa(int(g.Max))
	}
	if launch := g.Launch; launch.Version == "" {
		shown("launchConfiguration", launch.Name)
	} else {
		shown("launchTemplate", launch.ID)
		if !strings.HasPrefix(launch.Version, "$") {
			shown("launchTemplateVersion", launch.Version)
		}
	}
	if g.Managed {
		shown("release", aws.ToString(g.Nodegroup.ReleaseVersion))
	}
	shown("instanceTypes", strings.Join(g.InstanceTypes, ","))
	shown("capacityType", strings.Join(g.CapacityTypes, ","))
	shown("subnets", strings.Join(g.Subnets, ","))

	var taints []string
	for _, taint := range g.Taints {
		taints = append(taints, taint.ToString())
	}
	// Having none is a fact too: adding the first one is a change.
	assumed["taints"] = cmp.Or(strings.Join(taints, ","), "none")
	assumed["labels"] = cmp.Or(labels.Set(g.Labels).String(), "none")
	return assumed
}
