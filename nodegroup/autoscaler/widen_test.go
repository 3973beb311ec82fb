package autoscaler_test

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
)

func TestWidenUndoesNarrowAndKeepsOthersChanges(t *testing.T) {
	for name, original := range map[string]corev1.Container{
		"command": {Command: []string{"./cluster-autoscaler", "--node-group-auto-discovery=asg:tag=a", "--v=4"}},
		"args":    {Command: []string{"./cluster-autoscaler"}, Args: []string{"--node-group-auto-discovery", "asg:tag=a", "--v=4"}},
		"script":  {Command: []string{"sh", "-c", "exec ./cluster-autoscaler --node-group-auto-discovery=asg:tag=a --v=4"}},
	} {
		t.Run(name, func(t *testing.T) {
			container := original.DeepCopy()
			autoscaler.Narrow(container, []string{"1:2:kept"})
			changed := container.DeepCopy()

			if autoscaler.Widen(container, &original); !reflect.DeepEqual(*container, original) {
				t.Errorf("got %v %v, want the original", container.Command, container.Args)
			}

			for _, words := range [][]string{changed.Command, changed.Args} {
				for i := range words {
					words[i] = strings.Replace(words[i], "--v=4", "--v=9", 1)
				}
			}
			autoscaler.Widen(changed, &original)
			line := strings.Join(append(changed.Command, changed.Args...), " ")
			if strings.Count(line, "asg:tag=a") != 1 || !strings.Contains(line, "--v=9") || strings.Contains(line, "kept") || strings.Contains(line, "--v=4") {
				t.Errorf("after another's change it is %q", line)
			}
		})
	}
}

func TestWidenKeepsVariablesExpanding(t *testing.T) {
	for _, groups := range []string{
		"--nodes=1:2:$ASG", `--nodes "1:2:${ASG}"`, `"--nodes=1:2:$ASG"`, "--nodes=1:2:$(ASG)", "--nodes=1:2:'$(ASG)'",
	} {
		original := corev1.Container{
			Command: []string{"sh", "-c", "exec ./cluster-autoscaler " + groups + " --v=4"},
			Env:     []corev1.EnvVar{{Name: "ASG", Value: "workers"}},
		}
		container := original.DeepCopy()
		autoscaler.Narrow(container, []string{"1:2:kept"})
		container.Command[2] = strings.Replace(container.Command[2], "--v=4", "--v=9", 1)
		autoscaler.Widen(container, &original)
		if got := strings.Join(find(t, *container).Flags, " "); got != "--nodes=1:2:workers --v=9" {
			t.Errorf("%s came back as %s, from %q", groups, got, container.Command[2])
		}
	}
}
