package nodegroup

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
)

// Graviton families have a g after the generation: m6g, c7gn, im4gn.
var gravitonType = regexp.MustCompile(`^(a1|[a-z]+[0-9]+g[a-z]*(-[a-z0-9]+)?)\.`)

// Image returns the description of an AMI, or nil if the input lacks it.
func (inv *Inventory) Image(id string) *ec2types.Image {
	i := slices.IndexFunc(inv.Images, func(image ec2types.Image) bool { return id != "" && aws.ToString(image.ImageId) == id })
	if i < 0 {
		return nil
	}
	return &inv.Images[i]
}

// platform takes the architecture and OS from the surest source that shows them.
func (inv *Inventory) platform(g *Group) (architecture, os string) {
	if g.Nodegroup != nil {
		amiType := string(g.Nodegroup.AmiType)
		switch {
		case strings.HasPrefix(amiType, "WINDOWS"):
			return "amd64", "windows"
		case strings.Contains(amiType, "ARM_64"):
			return "arm64", "linux"
		case strings.Contains(amiType, "x86_64"):
			return "amd64", "linux"
		}
	}
	if image := inv.Image(g.Launch.ImageID()); image != nil {
		architecture = map[ec2types.ArchitectureValues]string{"x86_64": "amd64", "arm64": "arm64"}[image.Architecture]
		if strings.EqualFold(string(image.Platform), "windows") {
			os = "windows"
		}
	}
	live := sharedLabels(g.Nodes)
	architecture = cmp.Or(architecture, live[corev1.LabelArchStable], architectureOf(g.InstanceTypes))
	return architecture, cmp.Or(os, live[corev1.LabelOSStable], g.Labels[corev1.LabelOSStable], "linux")
}

// CanBoot reports whether an instance type has the group's architecture, as far as that is known.
func (g *Group) CanBoot(instanceType string) bool {
	return g.Architecture == "" || g.Architecture == architectureOf([]string{instanceType})
}

// architectureOf is empty unless the instance types agree.
func architectureOf(instanceTypes []string) string {
	var all []string
	for _, name := range instanceTypes {
		if gravitonType.MatchString(name) {
			all = append(all, "arm64")
		} else {
			all = append(all, "amd64")
		}
	}
	if all = sortedSet(all); len(all) != 1 {
		return ""
	}
	return all[0]
}
