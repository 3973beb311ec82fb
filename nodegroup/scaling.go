package nodegroup

import "time"

// Scaling is how Cluster Autoscaler treats one group.
type Scaling struct {
	// Autoscaled is false for a group that Cluster Autoscaler does not manage.
	Autoscaled bool
	// Min and Max are the bounds in force: those of --nodes, else the group's.
	Min, Max int32
	// Weight ranks the group from 1 to 100 by the priority expander; 0 is unranked.
	Weight int32

	ScaleDown bool
	// UnneededTime and DelayAfterAdd both pass before a node is removed.
	UnneededTime, DelayAfterAdd time.Duration
	// DrainParallelism bounds busy nodes removed at once; EmptyParallelism, empty ones.
	DrainParallelism, EmptyParallelism int32

	// The totals cap the whole cluster; 0 is no cap.
	NodesTotal, CoresTotal, MemoryTotalGiB int64

	// Taints with these keys, or key prefixes, are removed once a node has started.
	StartupTaintKeys, StartupTaintPrefixes []string
}

// DefaultScaling returns what Cluster Autoscaler does when no flag says otherwise. It has no bounds.
func DefaultScaling() Scaling {
	return Scaling{
		ScaleDown: true, UnneededTime: 10 * time.Minute, DelayAfterAdd: 10 * time.Minute,
		DrainParallelism: 1, EmptyParallelism: 10,
		StartupTaintPrefixes: []string{
			"ignore-taint.cluster-autoscaler.kubernetes.io/", "startup-taint.cluster-autoscaler.kubernetes.io/",
		},
	}
}
