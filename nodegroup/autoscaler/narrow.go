package autoscaler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/shell"
)

// Narrow makes the container scale only the given groups, each written as
// min:max:asg or as the result of Discovery. It replaces the discovery and --nodes flags, and touches no other.
func Narrow(container *corev1.Container, nodes []string) {
	var flags []string
	for _, spec := range nodes {
		if strings.HasPrefix(spec, discoveryPrefix) {
			flags = append(flags, discoveryFlag+spec)
		} else {
			flags = append(flags, "--nodes="+spec)
		}
	}
	selectGroups(container, flags)
}

// Widen undoes Narrow: the container scales the groups that the original did.
// If no other flag has changed since, it is the original again to the letter.
func Widen(container, original *corev1.Container) {
	groupsThen, restThen := splitFlags(original)
	switch groupsNow, restNow := splitFlags(container); {
	case slices.Equal(groupsThen, groupsNow):
	case slices.Equal(restThen, restNow):
		container.Command, container.Args = original.Command, original.Args
	default:
		restoreGroups(container, original, groupsThen)
	}
}

// restoreGroups copies a script's words as they were written: quoted anew, their variables would no longer expand.
func restoreGroups(container, original *corev1.Container, flags []string) {
	container.Command, container.Args = slices.Clone(container.Command), slices.Clone(container.Args)
	now, then := findScript(container, nil), findScript(original, nil)
	if now == nil || then == nil {
		selectGroups(container, flags)
		return
	}
	written, _ := then.splitWords()
	now.selectGroups(written)
}

// splitFlags parts the flags that choose groups from the other words.
func splitFlags(container *corev1.Container) (groups, rest []string) {
	for _, flag := range parseFlags(arguments(container, nil)) {
		if flag.selectsGroups() {
			groups = append(groups, "--"+flag.name+"="+flag.value)
		}
	}
	without := container.DeepCopy()
	selectGroups(without, nil)
	return groups, slices.Concat(without.Command, without.Args)
}

func selectGroups(container *corev1.Container, added []string) {
	container.Command, container.Args = slices.Clone(container.Command), slices.Clone(container.Args)
	if script := findScript(container, nil); script != nil {
		var quoted []string
		for _, word := range added {
			quoted = append(quoted, shell.Quote(word))
		}
		script.selectGroups(quoted)
		return
	}

	words := arguments(container, nil)
	dropped := groupWords(words)
	insertAt := slices.Index(dropped, true)
	var command, args []string
	for i, word := range words {
		list := &args
		if i < len(container.Command) {
			list = &command
		}
		if i == insertAt {
			*list = append(*list, added...)
		}
		if !dropped[i] {
			*list = append(*list, word)
		}
	}
	if insertAt < 0 {
		args = append(args, added...)
	}
	container.Command, container.Args = command, args
}

// groupWords marks the words that choose which groups to scale.
func groupWords(words []string) []bool {
	marked := make([]bool, len(words))
	for _, flag := range parseFlags(words) {
		for i := flag.start; i < flag.end; i++ {
			marked[i] = flag.selectsGroups()
		}
	}
	return marked
}

// splitWords parts the words that choose groups from the others, each as it is written.
func (s *script) splitWords() (groups, rest []string) {
	for i, choosesGroups := range groupWords(s.words(nil)) {
		word := s.call.Args[i]
		if written := (*s.text)[word.Pos().Offset():word.End().Offset()]; choosesGroups {
			groups = append(groups, written)
		} else {
			rest = append(rest, written)
		}
	}
	return groups, rest
}

// selectGroups takes words that are already quoted for the shell.
func (s *script) selectGroups(added []string) {
	_, rest := s.splitWords()
	start, end := s.call.Args[0].Pos().Offset(), s.call.Args[len(s.call.Args)-1].End().Offset()
	*s.text = (*s.text)[:start] + strings.Join(append(rest, added...), " ") + (*s.text)[end:]
}
