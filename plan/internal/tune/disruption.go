package tune

import (
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/version"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

const (
	calmAfter  = 10 * time.Minute
	calmBudget = "10%"
)

var sinceBalanced = version.MustParseGeneric("1.14")

// tuning returns the form that the pool has while apply replaces its nodes. Karpenter removes only empty ones then, since it
// would evict with no room held. Old nodes and new run side by side, so the limits are doubled.
func (s *Study) tuning(form *karpv1.NodePool) *karpv1.NodePool {
	form = s.calm(form)
	form.Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty
	for name, limit := range form.Spec.Limits {
		limit.Mul(2)
		form.Spec.Limits[name] = limit
	}
	return form
}

// calm returns the form that the pool keeps.
func (s *Study) calm(form *karpv1.NodePool) *karpv1.NodePool {
	form = form.DeepCopy()
	disruption := &form.Spec.Disruption
	disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized
	if release, err := version.ParseGeneric(s.KarpenterVersion); err == nil && release.AtLeast(sinceBalanced) {
		disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyBalanced
	}
	switch wanted := s.Config.Optimize.ConsolidateAfter; {
	case wanted != nil:
		disruption.ConsolidateAfter = after(wanted.Duration)
	case lo.FromPtr(disruption.ConsolidateAfter.Duration) < calmAfter:
		disruption.ConsolidateAfter = after(calmAfter)
	}
	disruption.Budgets = s.budgets(disruption.Budgets)
	return form
}

func after(d time.Duration) karpv1.NillableDuration {
	if d%time.Minute == 0 && d > 0 {
		return karpv1.MustParseNillableDuration(strconv.Itoa(int(d.Minutes())) + "m")
	}
	return karpv1.MustParseNillableDuration(strconv.Itoa(int(d.Seconds())) + "s")
}

func isZero(b karpv1.Budget) bool { return b.Nodes == "0" || b.Nodes == "0%" }

// budgets takes consolidation out of the standing budgets of zero, and gives it calmBudget if that leaves it none.
// Those with a schedule, and those for drift, stay as they are.
func (s *Study) budgets(own []karpv1.Budget) (budgets []karpv1.Budget) {
	const underutilized, empty = karpv1.DisruptionReasonUnderutilized, karpv1.DisruptionReasonEmpty
	if len(own) == 0 {
		own = []karpv1.Budget{{Nodes: calmBudget}}
	}
	var bounded []karpv1.DisruptionReason
	for _, b := range own {
		reasons := lo.CoalesceSliceOrEmpty(b.Reasons, []karpv1.DisruptionReason{karpv1.DisruptionReasonDrifted, empty, underutilized})
		if b.Schedule == nil && isZero(b) {
			reasons = lo.Without(reasons, underutilized, empty)
			b.Reasons = reasons
		}
		if b.Schedule == nil {
			bounded = append(bounded, reasons...)
		}
		if len(reasons) > 0 {
			budgets = append(budgets, b)
		}
	}
	if unbounded := lo.Without([]karpv1.DisruptionReason{empty, underutilized}, bounded...); len(unbounded) > 0 {
		budgets = append(budgets, karpv1.Budget{Nodes: calmBudget, Reasons: unbounded})
	}
	for _, hours := range s.Config.Optimize.QuietHours {
		if !slices.ContainsFunc(budgets, func(b karpv1.Budget) bool { return equality.Semantic.DeepEqual(b, hours.Budget()) }) {
			budgets = append(budgets, hours.Budget())
		}
	}
	return budgets
}
