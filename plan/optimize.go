package plan

import (
	"fmt"
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/spelling"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/tune"
	"github.com/karpentermigrate/karpenter-migrate/plan/savings"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// Optimization is what would make a cluster's nodes cheaper.
type Optimization struct {
	Report *savings.Report
	study  *tune.Study
}

// Optimize tries each lever on the cluster, as it is once its groups have moved. Like Build it does no I/O,
// and the same input gives the same result. Levers names those to pull instead of the recommended ones.
func Optimize(s *snapshot.Snapshot, c config.Config, levers ...string) (*Optimization, error) {
	for _, name := range levers {
		if !slices.Contains(savings.Names(), name) {
			return nil, fmt.Errorf("there is no lever %q; %s", name, spelling.Hint(name, savings.Names()))
		}
	}
	study, err := tune.Survey(s, c)
	if err != nil {
		return nil, err
	}
	return &Optimization{study.Report(levers), study}, nil
}

// Plan returns the plan that pulls the levers, or nil if they change no pool.
func (o *Optimization) Plan() (*Plan, error) { return o.study.Plan(o.Report) }

// A tuning chooses its nodes as it goes, since the pods will have changed since it was planned.
type (
	// Batch is some nodes to replace, and where their pods have room.
	Batch = fit.Batch
	// Launch is a new node that a batch needs.
	Launch = fit.Launch
	// BatchProgress is what a run knows of the nodes, and their objects do not show.
	BatchProgress = fit.Progress
)

// NextBatch returns the nodes of the named pools that the tuning should replace now. It has none once the rest is not worth its restarts.
// Of AWS, the snapshot needs only the instance types and their offerings.
func NextBatch(tuning *Plan, now snapshot.Snapshot, pools []string, progress BatchProgress) Batch {
	return tune.Next(tuning, now, pools, progress)
}
