package snapshot_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

func TestPublicSamples(t *testing.T) {
	root := os.Getenv("SAMPLES_DIR")
	if root == "" {
		t.Skip("SAMPLES_DIR is not set")
	}
	count := map[string]func(*snapshot.Snapshot) int{
		"asg":               func(s *snapshot.Snapshot) int { return len(s.AWS.AutoScalingGroups) },
		"ca-deployment":     func(s *snapshot.Snapshot) int { return len(s.Kubernetes.Deployments) },
		"cluster":           func(s *snapshot.Snapshot) int { return len(s.AWS.Cluster.ResourcesVpcConfig.SubnetIds) },
		"launch-template":   func(s *snapshot.Snapshot) int { return len(s.AWS.LaunchTemplateVersions) },
		"nodegroup":         func(s *snapshot.Snapshot) int { return len(s.AWS.Nodegroups) },
		"priority-expander": func(s *snapshot.Snapshot) int { return len(s.Kubernetes.ConfigMaps) },
		"workloads": func(s *snapshot.Snapshot) int {
			k := s.Kubernetes
			return len(k.Deployments) + len(k.StatefulSets) + len(k.DaemonSets) + len(k.PDBs)
		},
	}
	for folder, found := range count {
		files, _ := filepath.Glob(filepath.Join(root, folder, "*"))
		if len(files) == 0 {
			t.Errorf("no samples in %s", folder)
		}
		for _, file := range files {
			s, err := snapshot.Load([]string{file}, nil, nil)
			if strings.Contains(file, "jenkins") {
				if fault, ok := errors.AsType[*snapshot.InputError](err); !ok || fault.File != file || fault.Line != 23 || !strings.Contains(fault.Cause, "unrendered") {
					t.Errorf("%s: got %v, want an unrendered template at line 23", file, err)
				}
			} else if err != nil || found(s) == 0 {
				t.Errorf("%s: nothing read: %v", file, err)
			}
		}
	}
}
