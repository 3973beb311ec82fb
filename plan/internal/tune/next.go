package tune

import (
	"slices"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/decide"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/review"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// Next returns the nodes of the named pools that a tuning should replace now, at the plan's prices. It has none once the rest is not worth its restarts.
func Next(p *planfile.Plan, now snapshot.Snapshot, pools []string, progress fit.Progress) fit.Batch {
	now.Prices = nil
	for _, price := range p.Forecast.Prices {
		now.Prices = append(now.Prices, snapshot.Price(price))
	}
	in, _ := decide.Observe(&now, config.Config{
		Pace:    config.Pace{BatchNodes: p.Settings.Pace.BatchNodes, Spacing: p.Settings.Pace.Spacing},
		Consent: p.Settings.Consent, Moves: p.Settings.Moves, Optimize: config.Optimize{Committed: p.Tuning.Committed},
	})
	s := &Study{Decision: decide.Decision{Input: in, Groups: &decide.Groups{Cluster: p.Cluster}, Moves: &decide.Moves{}}, apart: map[string]string{}}
	s.addLivePools(&now.Kubernetes)
	s.addEstate(review.FitInput(s.Decision))

	d := &draft{Study: s, forms: map[string]*karpv1.NodePool{}}
	lasting := lo.KeyBy(p.ObjectsAfter(planfile.Calm), func(o planfile.Object) string { return o.NodePool.Name })
	for _, pool := range s.pools {
		if slices.Contains(pools, pool.name) {
			d.forms[pool.name] = pool.before
			pool.before.Spec.Limits = lasting[pool.name].NodePool.Spec.Limits
		}
	}
	batch := s.estate.Next(d.scenario(), progress)
	if batch.LeftUSD < worthwhile*lo.FromPtr(s.estate.Today.HourlyUSD)/2 {
		return fit.Batch{}
	}
	return batch
}
