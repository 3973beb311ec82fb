package migrate_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

func frozenPath(name string) string { return filepath.Join("testdata", "v1", name) }

func thaw[T any](name string) *T {
	value, packed := new(T), must(os.ReadFile(frozenPath(name+".json.gz")))
	lo.Must0(json.NewDecoder(must(gzip.NewReader(bytes.NewReader(packed)))).Decode(value))
	return value
}

// leftByTheFirstRelease returns the cluster, with its journal, as that release left it when it was killed.
func leftByTheFirstRelease(start *snapshot.Snapshot, name string) *simulation.Moment {
	left := thaw[struct {
		At         time.Time
		Snapshot   *snapshot.Snapshot
		NodeClaims []*karpv1.NodeClaim
		Namespace  *corev1.Namespace
		Lease      *coordinationv1.Lease
	}](name)
	journal := &corev1.ConfigMap{}
	lo.Must0(yaml.UnmarshalStrict(must(os.ReadFile(frozenPath(name+".yaml"))), journal))
	rest := []runtime.Object{left.Namespace, left.Lease, journal}
	for _, claim := range left.NodeClaims {
		rest = append(rest, claim)
	}
	return simulation.MomentOf(start, left.Snapshot, left.At, rest...)
}

// Someone upgrades in the middle of a migration. See testdata/v1/README.md.
func TestWhatTheFirstReleaseBeganIsResumedAndRolledBack(t *testing.T) {
	sc := scene{start: thaw[snapshot.Snapshot]("start"), plan: must(plan.Read(frozenPath("plan.yaml"))), settings: standbyConfig}
	for _, name := range []string{"protect", "coexist", "shift", "cutover", "drain-early", "drain-late", "finalize", "retire", "rollback"} {
		point := interruption{Moment: leftByTheFirstRelease(sc.start, name), retiring: name == "retire"}
		tests := recoveries{"resume": resumeToTheEnd, "rollback": rollAllTheWayBack}
		if name == "rollback" {
			tests["resume"] = func(s *simulated, point interruption) {
				s.refused(through(plan.Retire), "rollback")
				s.run(backTo(""))
				resumeToTheEnd(s, point)
			}
		}
		for way, test := range tests {
			t.Run(name+" "+way, func(t *testing.T) {
				t.Parallel()
				sc.playFrom(t, point.Moment, func(s *simulated) { test(s, point) })
			})
		}
	}
}

func TestTheFirstReleasesCutoverBindsAPlanMadeAgain(t *testing.T) {
	sc := scene{start: thaw[snapshot.Snapshot]("start"), plan: must(plan.Read(frozenPath("plan.yaml"))), settings: standbyConfig}
	sc.playFrom(t, leftByTheFirstRelease(sc.start, "cutover"), func(s *simulated) {
		s.replanWith(keepManaged)
		s.refused(through(plan.Drain), "group managed is past cutover")
	})
}
