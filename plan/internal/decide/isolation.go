package decide

import (
	"regexp"
	"slices"
	"strconv"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// decideIsolation settles whether Karpenter's controller has to do without the internet, and so without IAM.
func (gs *Groups) decideIsolation(in *Input) []finding.Finding {
	configured := in.Config.IsolatedVPC
	told, _ := strconv.ParseBool(in.ControllerSettings["ISOLATED_VPC"]) // Karpenter too takes anything else for false.
	var reason string
	switch subnets := gs.isolatedControllerSubnets(in); {
	case configured != nil && !*configured:
	case configured != nil:
		reason = "The config says so"
	case told:
		reason = "Karpenter runs with isolatedVPC"
	case len(subnets) > 0 && !in.reachesIAM:
		reason = "There is no default route from " + wording.List(subnets)
	}
	if gs.IsolatedVPC = reason != ""; !gs.IsolatedVPC {
		return nil
	}
	return []finding.Finding{finding.New("cluster-isolated", finding.ClusterSubject,
		"The plan takes Karpenter's controller to have no internet access, and its classes name instance profiles. %s.", reason).InfoIf(told)}
}

// hasMadeProfile shows that the controller reaches IAM, whatever the routes say.
func hasMadeProfile(class *awsv1.EC2NodeClass) bool {
	return class.Spec.Role != "" && class.Status.InstanceProfile != ""
}

// isolatedControllerSubnets returns the subnets with no way out that the controller may run in.
// Where no group hosts it, as on Fargate, it is taken to be cut off only if every group is.
func (gs *Groups) isolatedControllerSubnets(in *Input) []string {
	hosts := lo.Filter(gs.controllerGroups(in), func(g *Group, _ int) bool { return g.kept() || g.homeNodes > 0 })
	subnets := lo.Uniq(lo.FlatMap(lo.Ternary(len(hosts) > 0, hosts, gs.All), func(g *Group, _ int) []string { return g.Subnets }))
	isolated := lo.Filter(subnets, func(id string, _ int) bool { return in.Snapshot.AWS.Isolated(id) })
	if len(hosts) == 0 && len(isolated) < len(subnets) {
		return nil
	}
	return isolated
}

var (
	pauseImage = regexp.MustCompile(`/pause(:[^/]+|@sha256:\w+)?$`)
	// addOnImage matches EKS's own images, in any partition. The groups are the registry and its account.
	addOnImage = regexp.MustCompile(`^((\d{12})\.dkr\.ecr[\w.-]+)/(?:eks/kube-proxy|amazon-k8s-cni):`)
)

// Pace turns a batch in percent into nodes. It gives nodes with no internet access a placeholder image that they can pull,
// unless the config has chosen one.
func (d Decision) Pace() config.Pace {
	pace := d.Config.Pace
	pace.BatchNodes = pace.BatchOf(lo.SumBy(d.Groups.All, func(g *Group) int { return lo.Ternary(g.InRound(), g.Planned.Nodes, 0) }))
	cutOff := d.Groups.IsolatedVPC || slices.ContainsFunc(d.Groups.All, func(g *Group) bool {
		return g.InRound() && slices.ContainsFunc(g.Subnets, d.Snapshot.AWS.Isolated)
	})
	if cutOff && pace.PlaceholderImage == (config.Config{}).WithDefaults().Pace.PlaceholderImage {
		pace.PlaceholderImage = lo.CoalesceOrEmpty(d.pauseImageOfEKS(), d.pauseImageInUse(), pace.PlaceholderImage)
	}
	return pace
}

// pauseImageOfEKS is in the registry that the nodes pull EKS's add-ons from. A mirror in the cluster's account may lack it.
func (d Decision) pauseImageOfEKS() string {
	for _, set := range d.Snapshot.Kubernetes.DaemonSets {
		for _, container := range set.Spec.Template.Spec.Containers {
			if match := addOnImage.FindStringSubmatch(container.Image); match != nil && match[2] != d.Groups.Cluster.Account {
				return match[1] + "/eks/pause:3.10"
			}
		}
	}
	return ""
}

// pauseImageInUse passes over pods with a pull secret, which placeholders do not have.
func (d Decision) pauseImageInUse() string {
	for _, pod := range d.Snapshot.Kubernetes.Pods {
		for _, container := range pod.Spec.Containers {
			if pod.Status.Phase == corev1.PodRunning && len(pod.Spec.ImagePullSecrets) == 0 && pauseImage.MatchString(container.Image) {
				return container.Image
			}
		}
	}
	return ""
}
