package config

import (
	"cmp"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WithDefaults returns the config with the strategy, the protection and the pace set.
// LoadBalancerDelay is left as it is, since plans of the first release lack it. With BatchPercent, so is BatchNodes.
func (c Config) WithDefaults() Config {
	c.Strategy = cmp.Or(c.Strategy, Taint)
	c.Protection = cmp.Or(c.Protection, Balanced)
	c.Pace = Pace{
		BatchNodes:        cmp.Or(c.Pace.BatchNodes, lo.Ternary(c.Pace.BatchPercent > 0, 0, 5)),
		BatchPercent:      c.Pace.BatchPercent,
		BatchSoak:         c.Pace.BatchSoak,
		Spacing:           c.Pace.Spacing,
		GroupOrder:        c.Pace.GroupOrder,
		Soak:              cmp.Or(c.Pace.Soak, &metav1.Duration{Duration: 30 * time.Second}),
		Timeout:           cmp.Or(c.Pace.Timeout, &metav1.Duration{Duration: 10 * time.Minute}),
		JobTimeout:        cmp.Or(c.Pace.JobTimeout, &metav1.Duration{Duration: time.Hour}),
		LoadBalancerDelay: c.Pace.LoadBalancerDelay,
		PlaceholderImage:  cmp.Or(c.Pace.PlaceholderImage, "registry.k8s.io/pause:3.10"),
	}
	return c
}

// BatchOf returns the size of a batch in a plan that moves so many nodes.
func (p Pace) BatchOf(nodes int) int {
	if p.BatchPercent == 0 {
		return p.BatchNodes
	}
	share := max(1, (nodes*p.BatchPercent+99)/100)
	return min(share, cmp.Or(p.BatchNodes, share))
}
