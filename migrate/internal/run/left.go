package run

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Left is what a rollback, or finalize, has passed over so that the rest could go on.
type Left struct {
	// Patches says why each workload's edits were not taken out.
	Patches map[workload.Ref]Obstacle
	// Pods says why each workload's pods have not left their nodes.
	Pods map[workload.Ref]Stuck
	// Kept holds the objects that stay for the sake of those pods, named as in the journal.
	Kept sets.Set[string]
}

// Stuck is a workload that still needs some of the nodes or pools that were to go.
type Stuck struct {
	Obstacle
	Nodes, Pools []string
	// Homeless is set if no group would take a replacement of its pods.
	Homeless bool
}

// NothingLeft returns the Left that a run begins with.
func NothingLeft() Left {
	return Left{Patches: map[workload.Ref]Obstacle{}, Pods: map[workload.Ref]Stuck{}, Kept: sets.New[string]()}
}
