package autoscaler

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

var (
	// plainTag is a key and value that the flag can hold.
	plainTag = regexp.MustCompile(`^[\w.:/@+-]+=[\w.:/@+-]*$`)
	// generatedTag would differ on a group's replacement: it has a timestamp or a UUID, or AWS sets it.
	generatedTag = regexp.MustCompile(`^aws:|\d{14}|[0-9a-f]{8}-[0-9a-f]{4}-`)
)

// Discovery returns a value for --node-group-auto-discovery that finds as many of the staying groups
// as one more tag can, and none of the leaving ones, and the names of those that it finds. It
// is empty if there is none. There is only one, since AWS's provider has merged several into one that wants all their tags.
func (a *Autoscaler) Discovery(staying, leaving []*asgtypes.AutoScalingGroup) (value string, found []string) {
	today, extensible := a.discoveryValue()
	if !extensible {
		return "", nil
	}
	// A group that is named has bounds of its own, which discovery would lose.
	staying = slices.DeleteFunc(slices.Clone(staying), func(asg *asgtypes.AutoScalingGroup) bool {
		_, named := a.bounds[aws.ToString(asg.AutoScalingGroupName)]
		return named
	})
	for _, tag := range append([]string{""}, lastingTags(staying)...) {
		candidate, filter := today, maps.Clone(a.discovery[0])
		if key, wanted, _ := strings.Cut(tag, "="); tag != "" {
			if _, filtered := filter[key]; filtered {
				continue
			}
			candidate, filter[key] = today+","+strings.TrimSuffix(tag, "="), wanted
		}
		if names := filter.find(staying); len(names) > len(found) && len(filter.find(leaving)) == 0 {
			value, found = candidate, names
		}
	}
	return value, found
}

// Discovers reports whether Discovery can succeed, given a tag that tells the groups apart.
func (a *Autoscaler) Discovers(asg *asgtypes.AutoScalingGroup) bool {
	_, found := a.Discovery([]*asgtypes.AutoScalingGroup{asg}, nil)
	return len(found) > 0
}

// discoveryValue returns the value in force, if there is just one and all of it is known.
func (a *Autoscaler) discoveryValue() (string, bool) {
	flags := slices.DeleteFunc(slices.Clone(a.Flags), func(flag string) bool { return !strings.HasPrefix(flag, discoveryFlag) })
	if len(flags) != 1 || len(a.discovery) != 1 || unresolved(flags[0]) {
		return "", false
	}
	return strings.TrimPrefix(flags[0], discoveryFlag), true
}

func (f tagFilter) find(groups []*asgtypes.AutoScalingGroup) []string {
	var names []string
	for _, asg := range groups {
		if f.matches(asg.Tags) {
			names = append(names, aws.ToString(asg.AutoScalingGroupName))
		}
	}
	return names
}

// lastingTags returns, as key=value, the tags that a group's replacement would have too.
func lastingTags(groups []*asgtypes.AutoScalingGroup) []string {
	var tags []string
	for _, asg := range groups {
		for _, tag := range asg.Tags {
			if text := aws.ToString(tag.Key) + "=" + aws.ToString(tag.Value); plainTag.MatchString(text) && !generatedTag.MatchString(text) {
				tags = append(tags, text)
			}
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}
