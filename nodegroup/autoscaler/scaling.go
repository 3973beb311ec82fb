package autoscaler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

const optionsPrefix = tagPrefix + "node-template/autoscaling-options/"

// optionFlags maps the options that a group's tags can set to the flags they override.
var optionFlags = map[string]string{
	"scaledownutilizationthreshold":    "scale-down-utilization-threshold",
	"scaledowngpuutilizationthreshold": "scale-down-gpu-utilization-threshold",
	"scaledownunreadytime":             "scale-down-unready-time",
	"ignoredaemonsetsutilization":      "ignore-daemonsets-utilization",
	"maxnodeprovisiontime":             "max-node-provision-time",
}

// Scaling returns how the autoscaler treats a group, and the fate of the
// settings that concern that group alone. A nil Autoscaler gives Cluster
// Autoscaler's defaults. For a managed group whose ASG is not in the input,
// pass ImpliedASG.
func (a *Autoscaler) Scaling(asg *asgtypes.AutoScalingGroup) (nodegroup.Scaling, []nodegroup.Entry) {
	scaling := nodegroup.DefaultScaling()
	if asg == nil {
		asg = &asgtypes.AutoScalingGroup{}
	}
	if a != nil {
		scaling = a.defaults
		scaling.StartupTaintKeys = slices.Clone(scaling.StartupTaintKeys)
		scaling.StartupTaintPrefixes = slices.Clone(scaling.StartupTaintPrefixes)
	}
	scaling.Min, scaling.Max = aws.ToInt32(asg.MinSize), aws.ToInt32(asg.MaxSize)
	scaling.Autoscaled = a.Manages(asg)
	entries := readOptions(asg.Tags, &scaling)
	if a == nil {
		return scaling, entries
	}

	name := aws.ToString(asg.AutoScalingGroupName)
	if !scaling.Autoscaled {
		return scaling, append(entries, nodegroup.Entry{
			Setting: "autoscaled", Value: "false", Fate: nodegroup.Approximated, Code: "group-not-autoscaled",
			Note: fmt.Sprintf("Cluster Autoscaler neither names nor discovers %s, so its size is fixed today; "+
				"a NodePool grows and shrinks with its pods.", name),
		})
	}
	if bounds, named := a.bounds[name]; named {
		scaling.Min, scaling.Max = bounds.min, bounds.max
		entries = append(entries, nodegroup.Entry{
			Setting: "--nodes", Value: fmt.Sprintf("%d:%d:%s", bounds.min, bounds.max, name), Fate: nodegroup.Converted, Target: limits,
		})
	}
	if priority, ranked := a.priorityOf(name); ranked {
		scaling.Weight = priority.weight
		entries = append(entries, nodegroup.Entry{
			Setting: "expander.priority", Value: fmt.Sprint(priority.level), Fate: nodegroup.Converted,
			Target: weightField, Result: fmt.Sprint(priority.weight),
		})
	}
	return scaling, entries
}

func readOptions(tags []asgtypes.TagDescription, scaling *nodegroup.Scaling) []nodegroup.Entry {
	var entries []nodegroup.Entry
	for _, tag := range tags {
		option, isOption := strings.CutPrefix(aws.ToString(tag.Key), optionsPrefix)
		if !isOption {
			continue
		}
		setting, value := "autoscaling-options/"+option, aws.ToString(tag.Value)
		if option != "scaledownunneededtime" {
			entries = append(entries, noEquivalent(setting, value, cmp.Or(rules[optionFlags[option]].note, unknownSetting)))
			continue
		}
		duration, err := parseDuration(value)
		if err != nil {
			entries = append(entries, unreadable(setting, value, err))
			continue
		}
		scaling.UnneededTime = duration
		entries = append(entries, nodegroup.Entry{Setting: setting, Value: value, Fate: nodegroup.Converted, Target: consolidateAfter})
	}
	slices.SortFunc(entries, func(a, b nodegroup.Entry) int { return cmp.Compare(a.Setting, b.Setting) })
	return entries
}
