package nodepool

import (
	"cmp"
	"fmt"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

// environment is what all the groups' conversions share.
type environment struct {
	Input
	validator *Validator
}

func newEnvironment(in Input) *environment {
	in.Inventory = cmp.Or(in.Inventory, &nodegroup.Inventory{})
	in.Groups = slices.SortedStableFunc(slices.Values(in.Groups), func(a, b *nodegroup.Group) int { return cmp.Compare(a.Name, b.Name) })
	return &environment{Input: in, validator: NewValidator(in.CRDs)}
}

// conversion is one group on its way to a pool. Each feature's file has a
// method that fills in its part, and says in the ledger what it did.
type conversion struct {
	env      *environment
	group    *nodegroup.Group
	override Override

	// image describes the group's AMI. It may be nil.
	image *ec2types.Image
	// family is one of Karpenter's AMI families. For a custom AMI it is empty
	// until the config or the user data settles it.
	family string
	// bootLabels and bootTaints are those that the user data gave the kubelet.
	bootLabels map[string]string
	bootTaints []corev1.Taint

	pool  karpv1.NodePoolSpec
	class awsv1.EC2NodeClassSpec

	ledger []nodegroup.Entry
	// failed is set when no manifests can be written for the group.
	failed bool
}

func newConversion(env *environment, group *nodegroup.Group) *conversion {
	return &conversion{
		env: env, group: group, override: env.Overrides[group.Name],
		image:      env.Inventory.Image(group.Launch.ImageID()),
		bootLabels: map[string]string{},
		class:      awsv1.EC2NodeClassSpec{Kubelet: &awsv1.KubeletConfiguration{}},
	}
}

func (c *conversion) run() {
	c.convertUserData()
}

func (c *conversion) record(entries ...nodegroup.Entry) {
	c.ledger = append(c.ledger, entries...)
}

// fail records a blocker that leaves the group without manifests.
func (c *conversion) fail(entry nodegroup.Entry) {
	c.failed = true
	c.record(entry)
}

func (env *environment) assemble(all []*conversion) []Pool {
	for _, c := range all {
		c.fail(nodegroup.Entry{Setting: "group", Fate: nodegroup.NoEquivalent, Code: "group-invalid",
			Note: fmt.Sprintf("Group %s was not converted.", c.group.Name)})
	}
	return nil
}
