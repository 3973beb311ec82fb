package fit

import (
	"slices"

	"sigs.k8s.io/karpenter/pkg/scheduling"
)

// The stages at which offers drop out, in the order that they are tried.
const (
	atSelector = iota
	atTaints
	atVolumes
	atSize
	atPorts
	atLimits
	landed
)

// sift returns the pool's offers that can take the pod. When there are none it
// returns those that got furthest, and the stage that stopped them.
func (r *resident) sift(p *pool) ([]*offer, int) {
	offers := r.offersOf(p)
	if len(offers) == 0 {
		return nil, atSelector
	}
	for i, passes := range []func(*offer) bool{r.reachesVolumes, r.fitsOn, r.hasPortsOn, (*offer).withinLimits} {
		if !slices.ContainsFunc(offers, func(o *offer) bool { return !passes(o) }) {
			continue
		}
		passed := filter(offers, passes)
		if len(passed) == 0 {
			return offers, atVolumes + i
		}
		offers = passed
	}
	return offers, landed
}

func filter[T any](values []T, keep func(T) bool) []T {
	var kept []T
	for _, value := range values {
		if keep(value) {
			kept = append(kept, value)
		}
	}
	return kept
}

func (r *resident) reachesVolumes(o *offer) bool {
	return !slices.ContainsFunc(r.volumes, func(v *volume) bool { return !slices.ContainsFunc(v.alternatives, o.satisfies) })
}

func (s *shape) fitsOn(o *offer) bool { return s.unoffered == "" && s.requests.beyond(&o.free) < 0 }

func (s *shape) hasPortsOn(o *offer) bool {
	daemon, _ := s.portClash(o.daemons)
	return daemon == nil
}

func (s *shape) portClash(others []*shape) (*shape, scheduling.HostPort) {
	for _, port := range s.ports {
		for _, other := range others {
			if slices.ContainsFunc(other.ports, port.Matches) {
				return other, port
			}
		}
	}
	return nil, scheduling.HostPort{}
}

func (o *offer) withinLimits() bool {
	return nodesWithin(o.pool.NodePool.Spec.Limits, nil, o.machine) > 0
}

// refused says why Karpenter would launch nothing for the pod, in any pool.
func (r *resident) refused(t *tenant) *rejection {
	switch {
	case t.Template.Spec.NodeName != "":
		return reject("fit-hostname-pin", "its template sets nodeName to %s, and no new node will have that name", t.Template.Spec.NodeName)
	case len(r.spec.ResourceClaims) > 0:
		return reject("fit-ignored-by-karpenter", "it has the resource claim %s, and Karpenter by default launches no node for such pods", r.spec.ResourceClaims[0].Name).
			withFix("Request the device as an extended resource instead, or keep the pod's group with `keep: autoscaled`.")
	}
	return r.refusal
}
