package fit

import (
	"math"
	"slices"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// offered lists the resources that Karpenter knows an instance type to have.
var offered = [...]corev1.ResourceName{
	corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, corev1.ResourcePods,
	awsv1.ResourceNVIDIAGPU, awsv1.ResourceAMDGPU, awsv1.ResourceAWSNeuron, awsv1.ResourceAWSNeuronCore,
	awsv1.ResourceHabanaGaudi, awsv1.ResourceEFA, awsv1.ResourceAWSPodENI, awsv1.ResourcePrivateIPv4Address,
}

// Positions in offered.
const (
	cpu = iota
	memory
	ephemeralStorage
	podSlots
)

// plenty is more than any node has, and small enough to add up without overflow.
const plenty = math.MaxInt64 >> 12

// amounts holds a quantity of each offered resource, CPU in thousandths.
// Packing a large cluster compares too many of them for a ResourceList.
type amounts [len(offered)]int64

func amountsOf(list corev1.ResourceList) amounts {
	var a amounts
	for name, quantity := range list {
		i := slices.Index(offered[:], name)
		switch {
		case i < 0:
		case quantity.AsApproximateFloat64() > plenty/1000:
			a[i] = plenty
		case i == cpu:
			a[i] = quantity.MilliValue()
		default:
			a[i] = quantity.Value()
		}
	}
	return a
}

func (a amounts) plus(b amounts) amounts {
	for i := range a {
		a[i] += b[i]
	}
	return a
}

func (a amounts) minus(b amounts) amounts {
	for i := range a {
		a[i] -= b[i]
	}
	return a
}

// beyond returns the first resource of which a has more than room, or -1.
func (a *amounts) beyond(room *amounts) int {
	for i := range a {
		if a[i] > room[i] {
			return i
		}
	}
	return -1
}

// timesIn returns how often a fits into room.
func (a *amounts) timesIn(room amounts) int {
	times := int64(math.MaxInt32)
	for i := range a {
		if a[i] > 0 {
			times = min(times, room[i]/a[i])
		}
	}
	return int(max(times, 0))
}

// text writes one resource's amount as a manifest would. Sizes round down to whole MiB.
func (a amounts) text(i int) string {
	const mebibyte = 1 << 20
	switch value := max(a[i], 0); i {
	case cpu:
		return resource.NewMilliQuantity(value, resource.DecimalSI).String()
	case memory, ephemeralStorage:
		return resource.NewQuantity(value/mebibyte*mebibyte, resource.BinarySI).String()
	default:
		return resource.NewQuantity(value, resource.DecimalSI).String()
	}
}
