package tune

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/vpccni"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const (
	// Sizes reach from a quarter of today's smallest to twice today's largest, within these bounds.
	fewestCPUs, leastMemoryMiB, mostCPUs = 2, 4096, 32

	undescribed = "The input describes and prices no other type that would do. Run optimize with --cluster, or on a new scan, " +
		"or add the output of `aws ec2 describe-instance-types`."
)

// typeKeys are the labels by which a pool lists its types. A requirement that excludes or bounds them is left as it is.
var typeKeys = []string{
	corev1.LabelInstanceTypeStable, awsv1.LabelInstanceFamily, awsv1.LabelInstanceCategory, awsv1.LabelInstanceSize, awsv1.LabelInstanceCPU,
}

func (d *draft) sizes() effect {
	return d.widen(d.otherSizes, corev1.LabelInstanceTypeStable, awsv1.LabelInstanceSize, awsv1.LabelInstanceCPU)
}

func (d *draft) families() effect {
	return d.widen(func(p *pool, e *effect) []string {
		if d.isCommitted(p, e) {
			return nil
		}
		return d.otherFamilies(p, d.admitted(p, d.forms[p.name]), false)
	}, corev1.LabelInstanceTypeStable, awsv1.LabelInstanceFamily, awsv1.LabelInstanceCategory, awsv1.LabelInstanceCPUManufacturer)
}

// widen adds types to each pool. Selectors on the keys hold their workloads to today's.
func (d *draft) widen(choose func(*pool, *effect) []string, keys ...string) (e effect) {
	found := false
	for _, p := range d.tunable() {
		if len(p.class.Spec.CapacityReservationSelectorTerms) > 0 || p.class.Spec.PlacementGroupSelector != nil {
			e.hold(p.subject(), "its class names capacity reservations or a placement group")
			continue
		}
		names := choose(p, &e)
		found = found || len(names) > 0
		if !d.allow(p, d.forms[p.name], names) {
			continue
		}
		e.pools = append(e.pools, p.name)
		e.holdPinners(p)
		d.holdSelectors(p, &e, keys)
	}
	switch {
	case len(e.pools) > 0:
	case found:
		e.idle = "The pools allow those types already, or rule them out."
	case len(d.tunable()) > 0 && len(e.heldBack) == 0:
		e.idle, e.unknown = undescribed, true
	default:
		e.idle = "No pool can take other types."
	}
	return e
}

func (d *draft) holdSelectors(p *pool, e *effect, keys []string) {
	for _, l := range p.Lodgers {
		alternatives := workload.NodeRequirements(&l.Template.Spec)
		for _, key := range keys {
			if lo.EveryBy(alternatives, func(wanted scheduling.Requirements) bool { return wanted.Has(key) }) {
				e.hold(l.Ref.String(), "it selects nodes by %s", key)
			}
		}
	}
}

func (d *draft) isCommitted(p *pool, e *effect) bool {
	name, found := lo.Find(p.Types, func(name string) bool { return slices.Contains(d.Config.Optimize.Committed, fit.Family(name)) })
	if found = found && slices.ContainsFunc(p.Lodgers, func(l fit.Lodger) bool { return l.OnDemand }); found {
		e.hold(p.subject(), "its %s nodes are paid for whether they run or not", fit.Family(name))
	}
	return found
}

// labelsOf returns what Karpenter makes of a type in the pool, or nil if the input does not describe it.
func (s *Study) labelsOf(p *pool, name string) scheduling.Requirements {
	if !lo.HasKey(p.labels, name) {
		p.labels[name] = nil
		if described := s.Karpenter.Predict(s.types[name], p.class, s.Groups.Cluster.Region); described != nil {
			p.labels[name] = described.Requirements
		}
	}
	return p.labels[name]
}

// admitted returns the described types that the form allows.
func (s *Study) admitted(p *pool, form *karpv1.NodePool) []string {
	allowed := workload.PoolLabels(form)
	return lo.Filter(slices.Sorted(maps.Keys(s.types)), func(name string, _ int) bool {
		if !allowed.Get(corev1.LabelInstanceTypeStable).Has(name) {
			return false
		}
		labels := s.labelsOf(p, name)
		return labels != nil && allowed.Intersects(labels) == nil
	})
}

// allow adds the types to the form's lists, and reports whether it admits more than it did.
func (s *Study) allow(p *pool, form *karpv1.NodePool, names []string) bool {
	if len(names) == 0 {
		return false
	}
	wider := form.DeepCopy()
	for i, r := range wider.Spec.Template.Spec.Requirements {
		key := workload.NormalizedLabel(r.Key)
		if r.Operator != corev1.NodeSelectorOpIn || !slices.Contains(typeKeys, key) {
			continue
		}
		for _, name := range names {
			r.Values = append(r.Values, s.labelsOf(p, name).Get(key).Values()...)
		}
		wider.Spec.Template.Spec.Requirements[i].Values = slices.Compact(slices.Sorted(slices.Values(r.Values)))
	}
	widened := len(s.admitted(p, wider)) > len(s.admitted(p, form))
	if widened {
		*form = *wider
	}
	return widened
}

// usable returns the types that have a price, no accelerator, and addresses for as many pods as the pool's nodes will accept.
func (s *Study) usable(p *pool) []string {
	needed := s.addressesNeeded(p)
	return lo.Filter(slices.Sorted(maps.Keys(s.types)), func(name string, _ int) bool {
		info := s.types[name]
		_, priced := s.estate.Price(name, false)
		return priced && s.labelsOf(p, name) != nil && info.GpuInfo == nil && info.NeuronInfo == nil && info.InferenceAcceleratorInfo == nil && info.FpgaInfo == nil &&
			!aws.ToBool(info.BareMetal) && nodepool.AddressablePods(name, false, 0) >= needed && cpus(info) >= fewestCPUs &&
			aws.ToInt64(lo.FromPtr(info.MemoryInfo).SizeInMiB) >= leastMemoryMiB
	})
}

// addressesNeeded is 0 where max pods follows the type. A fixed one stays, since changing the class would replace every node.
func (s *Study) addressesNeeded(p *pool) int32 {
	maxPods := lo.FromPtr(p.class.Spec.Kubelet).MaxPods
	cni := vpccni.Read(s.Snapshot.Kubernetes.DaemonSets, false)
	fixed := maxPods != nil || aws.ToString(p.class.Spec.AMIFamily) == awsv1.AMIFamilyCustom
	if !fixed || cni.Absent || cni.Prefixes {
		return 0
	}
	// A type that is newer than Karpenter's table may have any number.
	today := lo.Min(lo.Map(p.Types, func(name string, _ int) int32 { return cmp.Or(nodepool.AddressablePods(name, false, 0), math.MaxInt32) }))
	if maxPods == nil || cni.Trunk || cni.ConfigLabel != "" {
		return today
	}
	return min(today, *maxPods)
}

func cpus(info *ec2types.InstanceTypeInfo) int32 {
	return aws.ToInt32(lo.FromPtr(lo.FromPtr(info).VCpuInfo).DefaultVCpus)
}

// inRange reports whether the type is of a size near those that the pool runs.
func (s *Study) inRange(p *pool, name string) bool {
	today := lo.Map(p.Types, func(name string, _ int) int32 { return cpus(s.types[name]) })
	size, largest := cpus(s.types[name]), slices.Max(today)
	return 4*size >= slices.Min(today) && size <= max(largest, min(2*largest, mostCPUs))
}

func (d *draft) otherSizes(p *pool, _ *effect) []string {
	admitted := d.admitted(p, d.forms[p.name])
	families := lo.Map(admitted, func(name string, _ int) string { return fit.Family(name) })
	sizes := lo.Map(p.Types, func(name string, _ int) int32 { return cpus(d.types[name]) })
	return lo.Filter(d.usable(p), func(name string, _ int) bool {
		usual := slices.Contains(admitted, name) && slices.Contains(sizes, cpus(d.types[name]))
		return !usual && !slices.Contains(p.Types, name) && slices.Contains(families, fit.Family(name)) && d.inRange(p, name)
	})
}

// relatives returns the compute, general and memory types that have the features of the newest that the pool runs, and are no older.
func (s *Study) relatives(p *pool, graviton bool) map[string]nodepool.TypeName {
	var newest nodepool.TypeName
	for _, name := range p.Types {
		own, common := nodepool.ParseTypeName(name)
		if !common {
			return nil
		}
		// A pool that mixes features needs none of them.
		own.Features = lo.Ternary(newest.Class == "" || newest.Features == own.Features, own.Features, "")
		if newest.Features = own.Features; own.Generation > newest.Generation {
			newest = own
		}
	}
	found := map[string]nodepool.TypeName{}
	for _, name := range s.usable(p) {
		other, common := nodepool.ParseTypeName(name)
		if common && other.Graviton == (graviton || newest.Graviton) && other.Features == newest.Features && other.Generation >= newest.Generation {
			found[name] = other
		}
	}
	return found
}

// otherFamilies returns the relatives in the sizes of the given types, but for those of a later generation that cost more.
func (s *Study) otherFamilies(p *pool, own []string, graviton bool) []string {
	relatives := s.relatives(p, graviton)
	sizes := lo.Map(own, func(name string, _ int) int32 { return cpus(s.types[name]) })
	price := func(name string) float64 { price, _ := s.estate.Price(name, false); return price }
	var chosen []string
	for _, alike := range lo.GroupBy(lo.Keys(relatives), func(name string) string { return relatives[name].Class + relatives[name].Size }) {
		dearest := slices.MinFunc(alike, func(a, b string) int {
			return cmp.Or(cmp.Compare(relatives[a].Generation, relatives[b].Generation), cmp.Compare(price(b), price(a)))
		})
		chosen = append(chosen, lo.Filter(alike, func(name string, _ int) bool {
			return price(name) <= price(dearest) && slices.Contains(sizes, cpus(s.types[name])) && !slices.Contains(p.Types, name)
		})...)
	}
	return slices.Sorted(slices.Values(chosen))
}
