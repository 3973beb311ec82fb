package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
)

func TestDiffAndPreflightBeforeKarpenterIsInstalled(t *testing.T) {
	s := lightSandbox(t, "legacy", sandbox.Options{})
	succeed(t, s.Command("plan", "--cluster", s.Cluster))
	expect := func(command *exec.Cmd, phrases ...string) {
		t.Helper()
		text, _ := command.CombinedOutput()
		for _, phrase := range phrases {
			if code := command.ProcessState.ExitCode(); code != exitLookAtThis || !strings.Contains(string(text), phrase) {
				t.Errorf("%v exited with %d, and should say %q:\n%s", command.Args, code, phrase, text)
			}
		}
	}
	expect(s.Command("diff", "plan.yaml"), "create NodePool/prod-apps", "create PodDisruptionBudget/", "drain NodeGroup/legacy-edge")
	expect(s.Command("preflight", "plan.yaml"), "Karpenter is not installed", "asg-load-balancer")
	expect(s.Command("apply", "plan.yaml", "--yes"), "refused before any change", "asg-load-balancer")
	if writes := s.Writes(); len(writes) > 0 {
		t.Errorf("they wrote %v", writes)
	}
}
