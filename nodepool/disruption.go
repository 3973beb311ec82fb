package nodepool

import (
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// convertDisruption leaves expireAfter at its zero value, Never, and sets no
// terminationGracePeriod: both would remove pods that a PDB protects.
func (c *conversion) convertDisruption() {
	scaling := c.scaling
	c.pool.Disruption = karpv1.Disruption{
		ConsolidationPolicy: karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized,
		Budgets: []karpv1.Budget{
			budget(scaling.EmptyParallelism, karpv1.DisruptionReasonEmpty),
			budget(scaling.DrainParallelism, karpv1.DisruptionReasonUnderutilized, karpv1.DisruptionReasonDrifted),
		},
	}
	if scaling.ScaleDown {
		c.pool.Disruption.ConsolidateAfter = karpv1.MustParseNillableDuration(wholeUnits(max(scaling.UnneededTime, scaling.DelayAfterAdd, 0)))
	}
	if scaling.Weight > 0 {
		c.pool.Weight = aws.Int32(scaling.Weight)
	}
}

func budget(nodes int32, reasons ...karpv1.DisruptionReason) karpv1.Budget {
	return karpv1.Budget{Nodes: fmt.Sprint(max(nodes, 1)), Reasons: reasons}
}

// wholeUnits writes a duration as the CRD wants it: 10m, not 10m0s or 1.5s.
func wholeUnits(d time.Duration) string {
	switch d = d.Round(time.Second); {
	case d > 0 && d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d > 0 && d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	default:
		return fmt.Sprintf("%ds", d/time.Second)
	}
}
