package preflight

import (
	"context"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// wayBack finds the groups that the drain shrinks, and that a rollback could not grow again.
func (c *checker) wayBack(context.Context) ([]Check, error) {
	if c.phase.Name == plan.Retire || c.Round.Earlier() {
		// Neither can be rolled back.
		return nil, nil
	}
	// Only the drain makes it worse.
	result := lo.Ternary(c.phase.Name == plan.Drain, Fail, Warn)
	var faults []Check
	for _, now := range nodegroup.Resolve(&c.scan.AWS, c.view.Nodes, c.selfManaged()...) {
		if !c.Round.Moves(now.Name) {
			continue
		}
		planned, err := c.Group(now.Name)
		if err != nil {
			return nil, err
		}
		if planned.Role == plan.Home && max(planned.Nodes, len(now.Nodes)) <= int(planned.Floor) {
			continue
		}
		resumed, err := step.ResumesLaunch(c.Journal, now.Name)
		if err != nil {
			return nil, err
		}
		evidence := nodegroup.LaunchEvidence{AllImages: len(c.scan.Gaps) == 0, SuspendedByMigration: resumed}
		for _, fault := range c.scan.AWS.LaunchFaults(now, evidence) {
			faults = append(faults, found(result, fault.Fix+"; or go on with no way back, with --ignore way-back",
				"a rollback may be unable to grow group %s again: %s", now.Name, fault.What))
		}
	}
	return orPassed(faults, "the groups can launch again, should a rollback need them"), nil
}
