package config

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WithDefaults returns the config with the strategy, the protection and the pace set.
// LoadBalancerDelay is left as it is, since plans of the first release lack it.
func (c Config) WithDefaults() Config {
	c.Strategy = cmp.Or(c.Strategy, Taint)
	c.Protection = cmp.Or(c.Protection, Balanced)
	c.Pace = Pace{
		BatchNodes:        cmp.Or(c.Pace.BatchNodes, 5),
		GroupOrder:        c.Pace.GroupOrder,
		Soak:              cmp.Or(c.Pace.Soak, &metav1.Duration{Duration: 30 * time.Second}),
		Timeout:           cmp.Or(c.Pace.Timeout, &metav1.Duration{Duration: 10 * time.Minute}),
		JobTimeout:        cmp.Or(c.Pace.JobTimeout, &metav1.Duration{Duration: time.Hour}),
		LoadBalancerDelay: c.Pace.LoadBalancerDelay,
		PlaceholderImage:  cmp.Or(c.Pace.PlaceholderImage, "registry.k8s.io/pause:3.10"),
	}
	return c
}
