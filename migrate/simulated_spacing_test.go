package migrate_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clienttesting "k8s.io/client-go/testing"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const cacheSpacing = 2 * time.Minute

func spacedCache(t *testing.T) scene {
	c := fullGroups(3, "a")
	c.AddPDB(c.AddDeployment(fixtures.Workload{Name: "cache", Replicas: 3, CPU: "100m", Group: "a", OnePerNode: true}), "cache", 1)
	return newScene(t, c, "").paced(byCordon, "spacing: [{subject: Deployment/*/cache, atLeast: "+cacheSpacing.String()+"}]")
}

// drainRefused drains while a webhook that is down fails the evictions of the cache's pods. It ends a drain that would not end.
func (s *simulated) drainRefused(down func(pod string) bool) error {
	s.run(through(plan.Cutover))
	operator := s.Connect()
	intercept(operator, "create", "pods", func(action clienttesting.Action) error {
		if e, ok := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction); ok && strings.HasPrefix(e.Name, "cache") && down(e.Name) {
			return apierrors.NewInternalError(errors.New("failed calling webhook"))
		}
		return nil
	})
	ctx, cancel := context.WithTimeout(s.t.Context(), 10*cacheSpacing)
	defer cancel()
	return s.runAs(operator, migrate.Options{}, func(_ *simulated, m *migrate.Migration) error {
		return m.Apply(ctx, migrate.Request{Through: plan.Drain})
	})
}

// The timeout stands still during a spacing, so one that each try renewed would hold the drain for ever.
func TestARefusedEvictionRenewsNoSpacing(t *testing.T) {
	spacedCache(t).play(t, func(s *simulated) {
		s.failedWith(s.drainRefused(func(string) bool { return true }), "no progress for", "failed calling webhook")
		s.assertSpaced("cache", 0, cacheSpacing)
	})
}

func TestPodsThatWereRefusedAreStillSpaced(t *testing.T) {
	spacedCache(t).play(t, func(s *simulated) {
		tried, up := map[string]bool{}, time.Time{}
		err := s.drainRefused(func(pod string) bool {
			if tried[pod] = true; len(tried) == 3 && up.IsZero() {
				up = time.Now().Add(5 * time.Second)
			}
			return up.IsZero() || time.Now().Before(up)
		})
		if err != nil {
			s.t.Fatal(err)
		}
		s.assertSpaced("cache", 3, cacheSpacing)
	})
}
