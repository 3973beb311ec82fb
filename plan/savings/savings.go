// Package savings defines what optimize reports. A nil number is unknown, which is not the same as zero.
package savings

import "github.com/karpentermigrate/karpenter-migrate/plan/forecast"

// HoursPerMonth turns an hourly price into a monthly one.
const HoursPerMonth = 730

// The levers' names. Every lever works through consolidation, so each includes Consolidate.
const (
	Consolidate = "consolidate"
	Sizes       = "sizes"
	Families    = "families"
	Merge       = "merge"
	Spot        = "spot"
	ARM64       = "arm64"
)

// Names lists the levers in the order in which they are pulled.
func Names() []string { return []string{Consolidate, Sizes, Families, Merge, Spot, ARM64} }

// Report says what a cluster's nodes cost, and what would make them cheaper.
type Report struct {
	Cluster     string         `json:"cluster"`
	PriceSource string         `json:"priceSource"`
	Today       forecast.Fleet `json:"today"`
	// Moved is set while groups have yet to move. It is the cost after a like-for-like migration, from which the levers start.
	Moved *forecast.Fleet `json:"moved,omitempty"`
	// Headroom is the part of the move's saving that is only the spare nodes which the groups' minimum sizes keep.
	Headroom    *forecast.Fleet `json:"headroom,omitempty"`
	Levers      []Lever         `json:"levers"`
	Recommended Choice          `json:"recommended"`
	// Chosen is set when levers were named.
	Chosen *Choice `json:"chosen,omitempty"`
	Pins   []Pin   `json:"pins"`
	// Notes say what is unknown or left out, and what to do about it.
	Notes []string `json:"notes"`
}

// Lever is one way to save.
type Lever struct {
	Name        string `json:"name"`
	Summary     string `json:"summary"`
	Recommended bool   `json:"recommended"`
	// AloneMonthlyUSD is its saving with no other lever but consolidate, whose own saving it leaves out.
	AloneMonthlyUSD *float64 `json:"aloneMonthlyUSD,omitempty"`
	// CombinedMonthlyUSD is its saving on top of the recommended levers: those before it, if it is one of them.
	CombinedMonthlyUSD *float64 `json:"combinedMonthlyUSD,omitempty"`
	// Restarts counts the pods that restart when it is pulled alone, consolidate's included.
	Restarts *int   `json:"restarts,omitempty"`
	Risk     string `json:"risk"`
	// Pools are those that it changes or creates.
	Pools []string `json:"pools"`
	// Workloads are those that it sends to new pools.
	Workloads []string `json:"workloads,omitempty"`
	HeldBack  []Hold   `json:"heldBack"`
	// Idle says why it changes nothing, or why its saving is unknown.
	Idle string `json:"idle,omitempty"`
}

// Hold is a workload or a pool that keeps a lever from saving more.
type Hold struct {
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
}

// Choice is where a set of levers leads.
type Choice struct {
	forecast.Fleet
	Levers []string `json:"levers"`
	// MonthlySavingUSD is against today's cost.
	MonthlySavingUSD *float64 `json:"monthlySavingUSD,omitempty"`
	// DeferredMonthlyUSD is the part of it that has to wait for running work, such as Jobs, to end.
	DeferredMonthlyUSD float64 `json:"deferredMonthlyUSD,omitempty"`
	Restarts           *int    `json:"restarts,omitempty"`
	// Steps has the cost after each lever, on top of those before it.
	Steps []Step `json:"steps"`
	Pools []Pool `json:"pools"`
}

// Step is the cost once a lever is pulled.
type Step struct {
	Lever string `json:"lever"`
	forecast.Fleet
}

// Pool is one NodePool's nodes, before the levers and after them.
type Pool struct {
	Name   string         `json:"name"`
	Before forecast.Fleet `json:"before"`
	After  forecast.Fleet `json:"after"`
	// Types counts the nodes afterwards, by instance type.
	Types map[string]int `json:"types,omitempty"`
}

// Pin is a kind of rule that keeps nodes running.
type Pin struct {
	Kind string `json:"kind"`
	// MonthlyUSD is what the recommended levers would save more, were no workload to have such a rule.
	MonthlyUSD float64  `json:"monthlyUSD"`
	Workloads  []Pinner `json:"workloads"`
	Fix        string   `json:"fix"`
}

// Pinner is a workload with such a rule, and the nodes that it is on afterwards. Several may share a node.
type Pinner struct {
	Subject string `json:"subject"`
	forecast.Fleet
}
