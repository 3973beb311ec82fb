package plan_test

import (
	"flag"
	"strings"
	"testing"

	awsoptions "github.com/aws/karpenter-provider-aws/pkg/operator/options"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func settingsOfController(controller corev1.Container) map[string]string {
	controller.Name = "controller"
	sidecar := corev1.Container{Name: "proxy", Args: []string{"--interruption-queue=sidecar"}}
	deployment := &appsv1.Deployment{}
	deployment.Spec.Template.Spec.Containers = []corev1.Container{sidecar, controller, sidecar}
	return plan.KarpenterSettings(deployment)
}

func TestKarpenterSettingsAgreeWithKarpentersParser(t *testing.T) {
	t.Setenv("INTERRUPTION_QUEUE", "env")
	upstream := func() (*options.FlagSet, *awsoptions.Options) {
		flags, parsed := &options.FlagSet{FlagSet: flag.NewFlagSet("", flag.ContinueOnError)}, &awsoptions.Options{}
		new(options.Options).AddFlags(flags)
		parsed.AddFlags(flags)
		return flags, parsed
	}
	lines := []string{
		"", "--interruption-queue=a", "--interruption-queue a", "-interruption-queue=a=b", "-interruption-queue a", "--interruption-queue=",
		"--interruption-queue=a --interruption-queue b", "--cluster-name --interruption-queue=a", "--memory-limit -1 --interruption-queue a",
		"-- --interruption-queue=a", "word --interruption-queue=a", "--isolated-vpc", "-isolated-vpc=false", "--isolated-vpc false --interruption-queue=a",
	}
	// Each flag either takes the next word, or is a switch.
	flags, _ := upstream()
	flags.VisitAll(func(f *flag.Flag) {
		lines = append(lines, "--"+f.Name+" "+f.DefValue+" --interruption-queue=a")
	})
	for _, line := range lines {
		flags, want := upstream()
		if err := flags.Parse(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		got := settingsOfController(corev1.Container{Args: strings.Fields(line), Env: []corev1.EnvVar{{Name: "INTERRUPTION_QUEUE", Value: "env"}}})
		expect(t, line, []any{got["INTERRUPTION_QUEUE"], got["ISOLATED_VPC"] == "true"}, []any{want.InterruptionQueue, want.IsolatedVPC})
	}
}

func TestKarpenterSettingsAreWhatTheKubeletPasses(t *testing.T) {
	got := settingsOfController(corev1.Container{
		Command: []string{"/controller", "--reserved-enis"}, Args: []string{"$(ENIS)", "--log-level"},
		Env: []corev1.EnvVar{{Name: "ENIS", Value: "1"}, {Name: "ENIS", Value: "2"}},
	})
	expect(t, "settings", got, map[string]string{"ENIS": "2", "RESERVED_ENIS": "2", "LOG_LEVEL": ""})
	expect(t, "with no controller", len(plan.KarpenterSettings(nil)), 0)
}
