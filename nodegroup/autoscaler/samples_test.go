package autoscaler_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

func findInSample(t *testing.T, name string) (*autoscaler.Autoscaler, error) {
	t.Helper()
	dir := os.Getenv("SAMPLES_DIR")
	if dir == "" {
		t.Skip("SAMPLES_DIR is not set")
	}
	s, err := snapshot.Load([]string{filepath.Join(dir, "ca-deployment", name), filepath.Join(dir, "priority-expander")}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return autoscaler.Find(s.Kubernetes.Deployments, s.Kubernetes.ConfigMaps)
}

func TestPublicSamples(t *testing.T) {
	const prefix = "k8s.io/cluster-autoscaler/"
	for _, c := range []struct {
		file, group  string
		autoscaled   bool
		max          int32
		delay        time.Duration
		localStorage bool
		codes        string
	}{
		{"ipni-prod-kustomize-patch.yaml", "any", true, 20, 90 * time.Minute, false, "autoscaler-setting-no-equivalent"},
		{"kops-priority-many-flags.yaml", "nodes.cas-priority-expander-custom.example.com", true, 2, 10 * time.Minute, true, ""},
		{"upstream-multi-asg.yaml", "k8s-worker-asg-2", true, 3, 10 * time.Minute, false, ""},
		// Its discovery tag still holds a placeholder for the cluster's name.
		{"upstream-autodiscover.yaml", "any", false, 20, 10 * time.Minute, false, ""},
	} {
		t.Run(c.file, func(t *testing.T) {
			ca, err := findInSample(t, c.file)
			if err != nil || ca == nil {
				t.Fatalf("found %v, error %v", ca, err)
			}
			got, _ := ca.Scaling(asg(c.group, prefix+"enabled", "true", prefix+"prod", "owned"))
			if got.Autoscaled != c.autoscaled || got.Max != c.max || got.DelayAfterAdd != c.delay ||
				ca.Protects.LocalStorage != c.localStorage || codes(ca.Ledger) != c.codes {
				t.Errorf("scaling %+v, protections %+v, codes %q", got, ca.Protects, codes(ca.Ledger))
			}
		})
	}
}

func TestClusterAPISampleIsRefused(t *testing.T) {
	if _, err := findInSample(t, "upstream-clusterapi-args.yaml"); err == nil || !strings.Contains(err.Error(), `"clusterapi"`) {
		t.Errorf("error: %v", err)
	}
}
