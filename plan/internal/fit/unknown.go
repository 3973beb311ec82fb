package fit

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// surelyFitsOn reports whether the input shows all that the pod asks of an offer that it passed.
func (r *resident) surelyFitsOn(o *offer) bool {
	asked := slices.Clone(r.alternatives)
	for _, v := range r.volumes {
		asked = append(asked, v.alternatives...)
	}
	for _, wanted := range asked {
		for key := range wanted {
			if o.unsure(key) {
				return false
			}
		}
	}
	return !o.blind
}

func (c *cluster) undecide(p *pool, t *tenant) {
	if c.undecided[p] == nil {
		c.undecided[p] = map[*tenant]bool{}
	}
	c.undecided[p][t] = true
}

// unknowns reports, once for the whole cluster, what could not be decided.
func (c *cluster) unknowns() []finding.Finding {
	if len(c.undecided) == 0 {
		return nil
	}
	tenants := map[*tenant]bool{}
	pools, types, lacks := sets.New[string](), sets.New[string](), sets.New[string]()
	for p, undecided := range c.undecided {
		maps.Copy(tenants, undecided)
		pools.Insert(p.name)
		types.Insert(p.missing...)
		if !slices.ContainsFunc(p.machines, func(m *machine) bool { return m.blind }) || p.zoneless {
			lacks.Insert("their subnets")
		}
	}
	if len(types) > 0 || len(lacks) == 0 {
		lacks.Insert(strings.TrimSpace("the instance types " + wording.List(sets.List(types))))
	}
	return []finding.Finding{finding.New("fit-unknown", finding.ClusterSubject,
		"It is unknown whether %s will fit in the pools %s: the input does not describe %s.",
		wording.Count(len(tenants), "workload"), wording.List(sets.List(pools)), strings.Join(sets.List(lacks), ", or "))}
}
