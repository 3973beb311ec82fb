package journal

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// formatV1 had no rounds: its header said which phases had begun, for the whole cluster. Its records need no conversion.
const formatV1 = "karpenter-migrate/v1"

// convertV1 makes one round of the header. The journal is stored in the new format by its next write.
func (j *Journal) convertV1(text []byte) error {
	var old struct {
		Plan     string           `json:"plan"`
		Strategy string           `json:"strategy"`
		Phases   map[string]Phase `json:"phases"`
	}
	if err := json.Unmarshal(text, &old); err != nil {
		return err
	}
	j.APIVersion = formatVersion
	// A rollback dropped the phases before it ended.
	if len(old.Phases) == 0 && j.Rollback == nil {
		return nil
	}
	phases := lo.MapToSlice(old.Phases, func(name string, phase Phase) Phase { phase.Name = name; return phase })
	order := []string{plan.Protect, plan.Coexist, plan.ShiftPrefix, plan.Cutover, plan.Drain, plan.Finalize, plan.Retire}
	place := func(phase Phase) int { return slices.Index(order, strings.TrimRight(phase.Name, "0123456789")) }
	slices.SortFunc(phases, func(a, b Phase) int {
		return cmp.Or(place(a)-place(b), len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name))
	})
	j.Rounds, j.fromV1 = []Round{{Strategy: old.Strategy, Plans: lo.Compact([]string{old.Plan}), Phases: phases}}, true
	return nil
}

// NameV1Groups works out which groups a journal of the first format is about: those that
// it has begun to drain and, until the drain is over, those of the plan whose pools it has made.
func (j *Journal) NameV1Groups(p *plan.Plan) {
	if !j.fromV1 {
		return
	}
	j.fromV1 = false
	phases := j.Rounds[0].Phases
	groups := lo.Map(j.AllRecords("group"), func(record Record, _ int) string { return record.Subject })
	drained := slices.ContainsFunc(phases, func(phase Phase) bool { return phase.Name == plan.Drain && !phase.Finished.IsZero() })
	applied := slices.Contains(j.Rounds[0].Plans, p.Digest)
	for _, group := range p.Groups {
		// Another plan may keep a group that the journal's plan moves. Pools were then named after their groups.
		made := j.pageOf[key{ObjectRecord, "NodePool/" + lo.FirstOr(group.Pools, group.Name)}] != nil
		if !drained && lo.Ternary(applied, len(group.Pools) > 0, made) {
			groups = lo.Union(groups, []string{group.Name})
		}
	}
	for i, phase := range phases {
		if !strings.HasPrefix(phase.Name, plan.ShiftPrefix) {
			phases[i].Groups = slices.Clone(groups)
		}
	}
}
