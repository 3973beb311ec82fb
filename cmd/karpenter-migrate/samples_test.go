package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/nodepool"
)

const invalidSample = "gen3-jenkins-unrendered-placeholder.yaml"

func samples(t *testing.T, pattern string) []string {
	t.Helper()
	if os.Getenv("SAMPLES_DIR") == "" {
		t.Skip("SAMPLES_DIR is not set")
	}
	dir, _ := filepath.Abs(os.Getenv("SAMPLES_DIR"))
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	if len(paths) == 0 {
		t.Fatalf("%s has no %s", dir, pattern)
	}
	return paths
}

func TestEachSampleGroupGivesValidManifests(t *testing.T) {
	workloads := slices.DeleteFunc(samples(t, "workloads/*"), func(path string) bool { return filepath.Base(path) == invalidSample })
	companions := [][]string{nil}
	for _, autoscaler := range samples(t, "ca-deployment/*") {
		companions = append(companions, slices.Concat([]string{autoscaler}, samples(t, "priority-expander/*"), workloads))
	}
	program, _ := offline(t)
	for _, group := range samples(t, "nodegroup/*") {
		for _, others := range companions {
			succeed(t, program(append([]string{"plan", "--from", group}, others...)...))
			var list struct{ Items []map[string]any }
			if err := json.Unmarshal([]byte(succeed(t, program("manifests", "plan.yaml", "--format", "json"))), &list); err != nil {
				t.Fatal(err)
			}
			list.Items = slices.DeleteFunc(list.Items, func(item map[string]any) bool { return item["kind"] == "PodDisruptionBudget" })
			if len(list.Items) != 2 {
				t.Errorf("%s with %v: want a class and a pool, got %v", group, others, list.Items)
			}
			for _, item := range list.Items {
				if err := nodepool.NewValidator(nil).Validate(item); err != nil {
					t.Errorf("%s with %v: %v", group, others, err)
				}
			}
		}
	}
}

func TestTheInvalidSampleIsRefusedByFileAndLine(t *testing.T) {
	program, _ := offline(t)
	result := finish(t, program("plan", "--from", samples(t, "nodegroup/*")[0], samples(t, "workloads/"+invalidSample)[0]))
	if result.code != exitBadInput || !regexp.MustCompile(invalidSample+`(:|, line )\d+`).MatchString(result.stderr) {
		t.Errorf("got %+v", result)
	}
}
