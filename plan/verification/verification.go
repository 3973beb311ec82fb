// Package verification defines the answer to "is the cluster as good as it was?".
package verification

import (
	"slices"
	"time"

	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
)

// Result is the judgement of an item, a check or a whole report.
type Result string

// The results.
const (
	Pass Result = "pass"
	// Note is for an item that is worth a look, and no worse or not the migration's doing.
	Note Result = "note"
	// Unknown is for what could not be read, or has nothing to be compared with.
	Unknown Result = "unknown"
	Worse   Result = "worse"
)

// Report compares a cluster with its baseline.
type Report struct {
	Cluster string `json:"cluster"`
	// Round is the plan's, counted from 1.
	Round int `json:"round"`
	// Tuning is set if optimize wrote the plan. Each of Fleets is then a pool, and Consolidated its forecast.
	Tuning bool `json:"tuning,omitempty"`
	// State says in words how far that round has come.
	State string    `json:"state"`
	Time  time.Time `json:"time"`
	// Baseline is when the baseline was recorded. If there is none, NoBaseline says why.
	Baseline   time.Time `json:"baseline,omitzero"`
	NoBaseline string    `json:"noBaseline,omitempty"`
	// Result is the gravest of the checks'.
	Result Result  `json:"result"`
	Checks []Check `json:"checks"`
	// Fleets has a row for each group, with its pools; Total sums them. Other is the nodes that the plan does not cover.
	Fleets      []Fleets `json:"fleets"`
	Total       Fleets   `json:"total"`
	Other       Fleets   `json:"other"`
	PriceSource string   `json:"priceSource"`
}

// Check is one thing that is compared.
type Check struct {
	Name string `json:"name"`
	// Result is pass, unknown or worse.
	Result  Result `json:"result"`
	Summary string `json:"summary"`
	// Items has the gravest first.
	Items []Item `json:"items"`
}

// Item is what a check has to say of one subject.
type Item struct {
	// Result is note, unknown or worse.
	Result Result `json:"result"`
	// Subject is Kind/name or Kind/namespace/name.
	Subject string `json:"subject"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// ByChance is set where the scheduler was free to do better, and another time may.
	ByChance bool `json:"-"`
}

// Fleets is one set of nodes as it was, as it is, and as the plan forecasts it.
type Fleets struct {
	Group        string         `json:"group,omitempty"`
	Before       forecast.Fleet `json:"before"`
	Now          forecast.Fleet `json:"now"`
	LikeForLike  forecast.Fleet `json:"likeForLike"`
	Consolidated forecast.Fleet `json:"consolidated"`
}

// Items returns the items of every check that have the result.
func (r *Report) Items(result Result) (items []Item) {
	for _, check := range r.Checks {
		items = append(items, slices.DeleteFunc(slices.Clone(check.Items), func(item Item) bool { return item.Result != result })...)
	}
	return items
}
