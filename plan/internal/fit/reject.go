package fit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/wording"
)

// rejection is the reason why a pod does not land.
type rejection struct {
	code, reason string
	// fix replaces the code's general advice.
	fix string
}

func reject(code, format string, args ...any) *rejection {
	return &rejection{code: code, reason: fmt.Sprintf(format, args...)}
}

func (r *rejection) withFix(format string, args ...any) *rejection {
	r.fix = fmt.Sprintf(format, args...)
	return r
}

// about makes the finding, whose message is the lead followed by the reason.
func (r *rejection) about(t *tenant, phase, lead string) finding.Finding {
	f := finding.New(r.code, t.Ref.String(), "%s: %s.", lead, r.reason)
	if f.Severity == finding.Blocker {
		f.Phase = phase
	}
	if r.fix != "" {
		f.Fix = r.fix
	}
	return f
}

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

// explain says why the pod does not land in the nearest of the pools.
func (r *resident) explain(pools []*pool) *rejection {
	var nearest *pool
	var offers []*offer
	furthest := -1
	for _, p := range pools {
		survivors, stage := r.sift(p)
		if stage == atSelector && len(r.selected(p)) > 0 {
			stage = atTaints
		}
		switch {
		case stage > furthest:
			nearest, offers, furthest = p, survivors, stage
		case stage == furthest && stage == atSize:
			offers = slices.Concat(offers, survivors)
		}
	}
	switch furthest {
	case atSelector:
		return explainSelector(r.alternatives, nearest)
	case atTaints:
		untolerated := filter(nearest.taints, func(t corev1.Taint) bool { return scheduling.Taints{t}.Tolerates(r.tolerations) != nil })
		return reject("fit-taint", "it does not tolerate the taint %s of pool %s", untolerated[0].ToString(), nearest.name)
	case atVolumes:
		return r.explainVolumes(nearest, offers)
	case atSize:
		return r.explainSize(offers)
	case atPorts:
		daemon, port := r.portClash(offers[0].daemons)
		return reject("fit-host-port", "it needs host port %d/%s, which %s takes on every node of pool %s", port.Port, port.Protocol, daemon.ref, nearest.name)
	}
	return reject("fit-pool-limit", "one %s is already over the limits of pool %s (%s)", offers[0].name, nearest.name, limitsText(nearest.NodePool.Spec.Limits))
}

func (p *pool) offers() []*offer {
	var offers []*offer
	for _, m := range p.machines {
		offers = append(offers, m.offers...)
	}
	return offers
}

func explainSelector(alternatives []scheduling.Requirements, p *pool) *rejection {
	code := "fit-missing-label"
	var reasons []string
	for _, wanted := range alternatives {
		reason, lacksLabel := mismatch(wanted, p.offers())
		if !lacksLabel {
			code = "fit-selector"
		}
		reasons = append(reasons, reason)
	}
	return reject(code, "in pool %s, it requires %s", p.name, strings.Join(reasons, "; or else "))
}

// mismatch names the requirement that none of the offers meets.
func mismatch(wanted scheduling.Requirements, offers []*offer) (reason string, lacksLabel bool) {
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		alone := scheduling.NewRequirements(wanted[key])
		if slices.ContainsFunc(offers, func(o *offer) bool { return o.satisfies(alone) }) {
			continue
		}
		if key == corev1.LabelHostname {
			return fmt.Sprintf("%s, and no new node will have that name", wanted[key]), false
		}
		have := domainsOf(offers, key)
		if len(have) == 0 {
			return fmt.Sprintf("%s, a label that the new nodes lack", wanted[key]), true
		}
		return fmt.Sprintf("%s, and the new nodes have %s", wanted[key], wording.List(sets.List(have))), false
	}
	return fmt.Sprintf("%s, which no one node has together", wanted), false
}

func domainsOf(offers []*offer, key string) sets.Set[string] {
	domains := sets.New[string]()
	for _, o := range offers {
		domains.Insert(o.values(key)...)
	}
	return domains
}

func (r *resident) explainVolumes(p *pool, offers []*offer) *rejection {
	for _, v := range r.volumes {
		reachable := filter(offers, func(o *offer) bool { return slices.ContainsFunc(v.alternatives, o.satisfies) })
		if len(reachable) == 0 {
			reason, _ := mismatch(v.alternatives[0], offers)
			return reject("fit-volume", "in pool %s, its %s requires %s", p.name, v.name, reason)
		}
		offers = reachable
	}
	return reject("fit-volume", "no node of pool %s reaches all its volumes", p.name)
}

func (r *resident) explainSize(offers []*offer) *rejection {
	if r.unoffered != "" {
		wanted := r.resources[r.unoffered]
		return reject("fit-resource-not-offered", "it requests %s of %s, which Karpenter expects of no instance type", wanted.String(), r.unoffered)
	}
	roomiest := offers[0]
	for _, o := range offers {
		// Prefer the type that gets further down the list of resources, then the one that misses by less.
		short, best := r.requests.beyond(&o.free), r.requests.beyond(&roomiest.free)
		if short > best || short == best && o.free[short] > roomiest.free[short] {
			roomiest = o
		}
	}
	p, short := roomiest.pool, r.requests.beyond(&roomiest.free)
	if short == podSlots {
		return reject("fit-max-pods", "%s in pool %s allows %s, and DaemonSets take %d",
			roomiest.name, p.name, wording.Count(int(roomiest.allocatable[podSlots]), "pod"), len(roomiest.daemons))
	}
	rejected := reject("fit-too-large", "it requests %s of %s, and the roomiest type of pool %s, %s, has %s free (%s allocatable by Karpenter's estimate, less %s for DaemonSets)",
		r.requests.text(short), offered[short], p.name, roomiest.name,
		roomiest.free.text(short), roomiest.allocatable.text(short), roomiest.allocatable.minus(roomiest.free).text(short))
	switch {
	case roomiest.free[short] <= 0:
		return rejected
	case short == ephemeralStorage:
		return rejected.withFix("Lower the request to %s, or give the group a larger disk and plan again.", roomiest.free.text(short))
	}
	return rejected.withFix("Lower the request to %s, or add a larger type to the group's `instanceTypes` in the config.", roomiest.free.text(short))
}
