package snapshot_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// frozenSnapshot is a file as the first release wrote it. Never change it: add another.
func frozenSnapshot(testing.TB) string {
	return strings.ReplaceAll(string(must(os.ReadFile("testdata/snapshot-v1.json"))), "\r\n", "\n")
}

func TestVersion1SnapshotsStillOpen(t *testing.T) {
	frozen := frozenSnapshot(t)
	last := func(members string) string {
		return strings.NewReplacer("\n"+members+",", "", "\n]\n}", "],"+members+"}").Replace(frozen)
	}
	const version, kind = `"apiVersion": "karpenter-migrate/v1"`, `"kind": "Snapshot"`
	for form, text := range map[string]string{
		"as written": frozen, "as YAML with sorted keys": asYAML(frozen),
		"with its apiVersion last": last(version), "with its type last": last(version + ",\n" + kind),
	} {
		s := mustLoad(t, text)
		group := s.AWS.Nodegroups[0]
		if *s.AWS.Cluster.Name != "shop" || *group.ScalingConfig.MinSize != 0 || group.CapacityType != "SPOT" || s.AWS.DefaultEBSKey != "alias/disks" ||
			s.Prices[0].OnDemand != 0.096 || !s.Gaps[0].Optional || s.Kubernetes.Pods[0].Spec.NodeName != "node-1" || len(s.Skipped) > 0 {
			t.Errorf("%s: misread as %+v", form, s)
		}
		if diff := cmp.Diff(frozen, written(t, s)); diff != "" {
			t.Errorf("%s: written again differently: %s", form, diff)
		}
	}
}

func TestANewerSnapshotIsRefusedBeforeItsContentIsRead(t *testing.T) {
	_, err := load(strings.NewReplacer("karpenter-migrate/v1", "karpenter-migrate/v2", `"Name":"shop"`, `"Name":{}`).Replace(frozenSnapshot(t)))
	wantFault(t, err, 0, "karpenter-migrate/v2, which is newer")
}
