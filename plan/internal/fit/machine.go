package fit

import (
	"maps"
	"slices"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpentermigrate/karpenter-migrate/nodepool/likeness"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// machine is one instance type as one pool would launch it.
type machine struct {
	pool *pool
	name string
	// architecture is empty if it is blind.
	architecture string
	// blind stands for the types that the input does not describe. Anything might fit on it.
	blind        bool
	requirements scheduling.Requirements
	capacity     corev1.ResourceList
	expected     likeness.Offer
	// size is the capacity.
	size, allocatable amounts
	// free is what the DaemonSets leave.
	free    amounts
	daemons []*shape
	offers  []*offer
}

// offer is a machine in one zone and with one capacity type.
type offer struct {
	*machine
	zone  string
	spot  bool
	where scheduling.Requirements
}

func (p *pool) addMachine(described *cloudprovider.InstanceType) {
	m := &machine{
		pool: p, name: described.Name, capacity: described.Capacity, expected: likeness.Expected(described),
		requirements: scheduling.NewRequirements(p.requirements.Values()...),
		size:         amountsOf(described.Capacity), allocatable: amountsOf(described.Capacity).minus(amountsOf(described.Overhead.Total())),
	}
	m.requirements.Add(described.Requirements.Values()...)
	m.architecture = m.requirements.Get(corev1.LabelArchStable).Any()
	p.machines = append(p.machines, m)
}

func (p *pool) addBlindMachine() {
	m := &machine{pool: p, blind: true, requirements: scheduling.NewRequirements(p.requirements.Values()...)}
	if len(p.missing) > 0 {
		m.requirements.Add(scheduling.NewRequirement(corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn, p.missing...))
	}
	for i := range m.allocatable {
		m.allocatable[i] = plenty
	}
	p.machines = append(p.machines, m)
}

func (m *machine) addOffers(zones []string, zoneIDs map[string]string) {
	if len(zones) == 0 {
		zones = []string{""}
	}
	for _, capacityType := range []string{karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand} {
		if !m.requirements.Get(karpv1.CapacityTypeLabelKey).Has(capacityType) {
			continue
		}
		for _, zone := range zones {
			labels := map[string]string{
				karpv1.CapacityTypeLabelKey: capacityType, corev1.LabelTopologyZone: zone, awsv1.LabelTopologyZoneID: zoneIDs[zone],
			}
			maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
			m.offers = append(m.offers, &offer{
				machine: m, zone: zone, spot: capacityType == karpv1.CapacityTypeSpot, where: scheduling.NewLabelRequirements(labels),
			})
		}
	}
}

func (m *machine) addDaemons(daemons []*shape) {
	m.free = m.allocatable
	for _, daemon := range daemons {
		if m.pool.taints.Tolerates(daemon.tolerations) == nil && slices.ContainsFunc(daemon.alternatives, m.satisfies) {
			m.daemons = append(m.daemons, daemon)
			m.free = m.free.minus(daemon.requests)
		}
	}
}

// boots reports whether the class has an image for the machine. One that names its images may have them for one architecture only.
func (m *machine) boots() bool {
	images := m.pool.Class.Status.AMIs
	if len(images) == 0 {
		return m.pool.Class.Alias() != nil || m.architecture == karpv1.ArchitectureAmd64 || !m.pool.requirements.Get(corev1.LabelArchStable).Has(karpv1.ArchitectureAmd64)
	}
	return slices.ContainsFunc(images, func(image awsv1.AMI) bool {
		return scheduling.NewNodeSelectorRequirements(image.Requirements...).Get(corev1.LabelArchStable).Has(m.architecture)
	})
}

func (m *machine) satisfies(wanted scheduling.Requirements) bool {
	return workload.Satisfies(m.requirements, wanted)
}

func (o *offer) satisfies(wanted scheduling.Requirements) bool {
	return o.where.Intersects(wanted) == nil && o.machine.satisfies(wanted)
}

// values returns what the offer's node may have as the value of a label.
func (o *offer) values(key string) []string {
	for _, requirements := range []scheduling.Requirements{o.where, o.requirements} {
		if r, found := requirements[key]; found && r.Operator() == corev1.NodeSelectorOpIn {
			return r.Values()
		}
	}
	return nil
}

// unsure reports whether the node would have the label, with a value that the input does not show.
func (o *offer) unsure(key string) bool {
	return karpv1.WellKnownLabels.Has(key) && !o.where.Has(key) && !o.requirements.Has(key)
}
