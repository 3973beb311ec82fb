package journal_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func TestAHolderWhoseClockIsBehindKeepsTheLockWhileItLives(t *testing.T) {
	for _, alive := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			simulated := simulation.Load(lo.Must(fixtures.NewCluster("empty").Snapshot()))
			defer simulated.Close()
			kube := simulated.Connect().Kube
			lo.Must(journal.Acquire(t.Context(), kube, "earlier")).Release(t.Context())
			renew := func() {
				lo.Must(kube.CoordinationV1().Leases(plan.Namespace).Update(t.Context(), &coordinationv1.Lease{
					ObjectMeta: metav1.ObjectMeta{Name: "lock"},
					Spec: coordinationv1.LeaseSpec{
						HolderIdentity: lo.ToPtr("behind"), LeaseDurationSeconds: lo.ToPtr[int32](30),
						RenewTime: &metav1.MicroTime{Time: time.Now().Add(-time.Minute)},
					},
				}, metav1.UpdateOptions{}))
			}
			if renew(); alive {
				defer time.AfterFunc(5*time.Second, renew).Stop()
			}
			lock, err := journal.Acquire(t.Context(), kube, "second")
			if err == nil {
				lock.Release(t.Context())
			}
			if held, refused := errors.AsType[journal.HeldError](err); refused != alive || refused && held.Holder != "behind" || !refused && err != nil {
				t.Errorf("with the holder alive: %t, got %v", alive, err)
			}
		})
	}
}
