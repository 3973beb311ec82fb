package autoscaler

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

const (
	priorityConfigMap = "cluster-autoscaler-priority-expander"
	weightField       = "spec.weight"
	maxWeight         = 100
)

// priority is one level of the priority expander.
type priority struct {
	level    int
	weight   int32
	patterns []*regexp.Regexp
}

func (a *Autoscaler) readExpanders(value string) error {
	a.expanders = strings.Split(value, ",")
	return nil
}

func (a *Autoscaler) expanderFate(entry nodegroup.Entry) nodegroup.Entry {
	for _, name := range a.expanders {
		if !slices.Contains([]string{"priority", "least-waste", "least-nodes", "most-pods", "price", "random"}, name) {
			return noEquivalent(entry.Setting, entry.Value,
				"Karpenter chooses by pool weight and then by price, and cannot ask the "+name+" expander")
		}
	}
	entry.Fate, entry.Note = nodegroup.Approximated, "Karpenter launches the cheapest instance type that fits"
	if slices.Contains(a.expanders, "priority") {
		entry.Target, entry.Note = weightField, "Karpenter tries pools by weight, and launches the cheapest instance type that fits"
	}
	return entry
}

func (a *Autoscaler) readPriorities(configMaps []*corev1.ConfigMap) []nodegroup.Entry {
	setting := "ConfigMap/" + a.configNamespace + "/" + priorityConfigMap
	text, found := configData(configMaps, a.configNamespace, priorityConfigMap)["priorities"]
	if !found {
		// Rendered charts often leave the namespace out.
		text, found = configData(configMaps, "", priorityConfigMap)["priorities"]
	}
	err := errors.New("the input does not hold it, or it has no key named priorities")
	if found {
		a.priorities, err = parsePriorities(text)
	}
	if err != nil {
		return []nodegroup.Entry{{Setting: setting, Fate: nodegroup.Unknown, Code: "autoscaler-priorities-unknown",
			Note: fmt.Sprintf("The priority expander's %s could not be read, so the pools get no weights: %v.", setting, err)}}
	}
	var entries []nodegroup.Entry
	for _, priority := range a.priorities {
		var patterns []string
		for _, pattern := range priority.patterns {
			patterns = append(patterns, pattern.String())
		}
		entries = append(entries, nodegroup.Entry{
			Setting: fmt.Sprintf("priorities[%d]", priority.level), Value: strings.Join(patterns, ", "),
			Fate: nodegroup.Converted, Target: weightField, Result: fmt.Sprint(priority.weight),
		})
	}
	return entries
}

// parsePriorities returns the levels, highest first.
func parsePriorities(text string) ([]priority, error) {
	var levels map[int][]string
	if err := yaml.Unmarshal([]byte(text), &levels); err != nil || len(levels) == 0 {
		return nil, errors.New("want a map from whole numbers to lists of regular expressions")
	}
	var priorities []priority
	for rank, level := range slices.Sorted(maps.Keys(levels)) {
		next := priority{level: level, weight: weightOf(rank, len(levels))}
		for _, source := range levels[level] {
			pattern, err := regexp.Compile(source)
			if err != nil {
				return nil, fmt.Errorf("priority %d: %w", level, err)
			}
			next.patterns = append(next.patterns, pattern)
		}
		priorities = append(priorities, next)
	}
	slices.Reverse(priorities)
	return priorities, nil
}

// weightOf keeps the order of the ranks, with gaps for later pools where there is room.
func weightOf(rank, ranks int) int32 {
	if ranks > maxWeight {
		return int32(rank*maxWeight/ranks + 1)
	}
	return int32((rank + 1) * min(10, maxWeight/ranks))
}

func (a *Autoscaler) priorityOf(asgName string) (priority, bool) {
	for _, priority := range a.priorities {
		if slices.ContainsFunc(priority.patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(asgName) }) {
			return priority, true
		}
	}
	return priority{}, false
}
