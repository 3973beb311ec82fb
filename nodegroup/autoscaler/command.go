package autoscaler

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// flag is one flag, read from the words [start, end) of a command line.
type flag struct {
	name, value string
	start, end  int
}

func (f flag) selectsGroups() bool {
	return f.name == "nodes" || f.name == "node-group-auto-discovery"
}

// parseFlags reads words as pflag does: a switch never takes the next word.
func parseFlags(words []string) []flag {
	var flags []flag
	for i := 0; i < len(words); i++ {
		name, value, hasValue := strings.Cut(strings.TrimLeft(words[i], "-"), "=")
		if !strings.HasPrefix(words[i], "-") || name == "" {
			continue
		}
		found := flag{name: strings.ReplaceAll(name, "_", "-"), value: value, start: i}
		if !hasValue {
			found.value = "true"
			if i+1 < len(words) && takesWord(found.name, words[i+1]) {
				i++
				found.value = words[i]
			}
		}
		found.end = i + 1
		flags = append(flags, found)
	}
	return flags
}

func takesWord(name, next string) bool {
	if rule, known := rules[name]; known {
		return !rule.isSwitch
	}
	return !strings.HasPrefix(next, "-")
}

// inForce sorts the flags, and keeps only the last of a flag that cannot repeat.
func inForce(flags []flag) []flag {
	var kept []flag
	for _, next := range flags {
		kept = slices.DeleteFunc(kept, func(earlier flag) bool {
			return earlier.name == next.name && (!rules[next.name].repeats || earlier.value == next.value)
		})
		kept = append(kept, next)
	}
	slices.SortFunc(kept, func(a, b flag) int {
		return cmp.Or(cmp.Compare(a.name+"=", b.name+"="), cmp.Compare(a.value, b.value))
	})
	return kept
}

// arguments returns the words of the command line, looking inside sh -c.
func arguments(container *corev1.Container, variables map[string]string) []string {
	if script := findScript(container, variables); script != nil {
		return script.words(variables)
	}
	words := slices.Concat(container.Command, container.Args)
	for i := range words {
		words[i] = expand(words[i], variables)
	}
	return words
}

var (
	reference     = regexp.MustCompile(`\$\$|\$\([^()]+\)`)
	leftReference = regexp.MustCompile(`\$[({A-Za-z_]`)
)

// expand follows the kubelet: $$ escapes, and an unknown $(VAR) stays as it is.
func expand(text string, variables map[string]string) string {
	if variables == nil {
		return text
	}
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, known := variables[match[2:len(match)-1]]; known {
			return value
		}
		return match
	})
}

func unresolved(value string) bool { return leftReference.MatchString(value) }

// environment returns the variables whose values the input shows.
func environment(namespace string, container *corev1.Container, configMaps []*corev1.ConfigMap) map[string]string {
	variables := map[string]string{}
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef != nil {
			for key, value := range configData(configMaps, namespace, source.ConfigMapRef.Name) {
				variables[source.Prefix+key] = value
			}
		}
	}
	for _, variable := range container.Env {
		var value string
		switch from := variable.ValueFrom; {
		case from == nil:
			value = expand(variable.Value, variables)
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			value = namespace
		case from.ConfigMapKeyRef != nil:
			value = configData(configMaps, namespace, from.ConfigMapKeyRef.Name)[from.ConfigMapKeyRef.Key]
		}
		// Snapshots blank most values, so an empty one is unknown.
		delete(variables, variable.Name)
		if value != "" {
			variables[variable.Name] = value
		}
	}
	return variables
}

func configData(configMaps []*corev1.ConfigMap, namespace, name string) map[string]string {
	for _, configMap := range configMaps {
		if configMap.Namespace == namespace && configMap.Name == name {
			return configMap.Data
		}
	}
	return nil
}
