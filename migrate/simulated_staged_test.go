package migrate_test

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const (
	stagedCode    = "staged-update-needs-consent"
	newImage      = `{"spec":{"template":{"spec":{"containers":[{"name":"db","image":"db:2"}]}}}}`
	newAnnotation = `{"spec":{"template":{"metadata":{"annotations":{"checksum/config":"2"}}}}}`
)

func onDeleteScene(t *testing.T, db fixtures.Workload, settings string) scene {
	c := everyStep()
	db.Name, db.Replicas = "db", 2
	c.AddStatefulSet(db, "").Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	return newScene(t, c, "strategy: cordon\n"+settings)
}

func (s *simulated) stage(patch string) {
	must(s.Connect().Kube.AppsV1().StatefulSets("default").Patch(s.t.Context(), "db", types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
}

func TestAStagedUpdateNeedsConsent(t *testing.T) {
	onManaged := fixtures.Workload{Group: "managed"}
	annotated := fixtures.Workload{Group: "managed", SafeToEvict: "false"}
	for _, test := range []struct {
		name, settings, patch string
		db                    fixtures.Workload
		needed                bool
	}{
		{"a new image", "", newImage, onManaged, true},
		{"a new configuration", "", newAnnotation, onManaged, true},
		{"a new image beside our annotation", "protection: strict\n", newImage, annotated, true},
		{"a new configuration beside our annotation", "protection: strict\n", newAnnotation, annotated, true},
		{"our annotation alone", "protection: strict\n", "{}", annotated, false},
		{"no change of template", "", `{"spec":{"minReadySeconds":1}}`, onManaged, false},
		{"on a group that stays", "", newImage, fixtures.Workload{Group: "system", Tolerations: tolerating("CriticalAddonsOnly")}, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			onDeleteScene(t, test.db, test.settings).play(t, func(s *simulated) {
				s.run(through(plan.Cutover))
				s.stage(test.patch)
				s.settled()
				if test.needed {
					s.refused(through(plan.Drain), "StatefulSet/default/db", "newer template", "allow: apply-staged-update")
				}
				s.planAgain()
				found := findingsWithCode(s.plan, stagedCode)
				if test.needed != (len(found) == 1) {
					s.t.Fatalf("a new plan has the findings %v", found)
				}
				if test.needed {
					s.refused(through(plan.Drain), stagedCode)
					_, entry, _ := strings.Cut(found[0].Fix, "\n")
					s.replanWith(s.settings + entry)
				}
				s.run(through(plan.Drain))
				s.settled()
			})
		})
	}
}

func TestAnUpdateThatIsStagedDuringTheDrainHoldsItsNodes(t *testing.T) {
	onDeleteScene(t, fixtures.Workload{Group: "managed"}, "").play(t, func(s *simulated) {
		s.run(through(plan.Cutover))
		before, operator, staged := s.nodesOfPods("db-"), s.Connect(), false
		operator.After = func(write string) {
			if !staged && strings.Contains(write, "nodes") {
				staged = true
				s.stage(newImage)
			}
		}
		s.failedWith(s.runAs(operator, migrate.Options{}, through(plan.Drain)), "needs consent", "StatefulSet/default/db", "newer template")
		if now := s.nodesOfPods("db-"); !slices.Equal(now, before) {
			s.t.Errorf("its pods were on %v, and are on %v", before, now)
		}
	})
}
