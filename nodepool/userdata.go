package nodepool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap"
)

// userDataRoom is EC2's 16 KiB, less the cluster certificate, labels and taints that Karpenter adds.
const userDataRoom = 13 << 10

// convertUserData lifts what Karpenter has fields for out of the group's user
// data, keeps the rest, and settles a custom AMI's family.
func (c *conversion) convertUserData() {
	data := []byte(aws.ToString(c.group.Launch.Data.UserData))
	own := bootstrap.Parse(data, "")
	if c.family == "" {
		c.inferFamily(own.Family)
	}
	c.bottlerocketToday = cmp.Or(c.eksFamily(), string(own.Family), c.family) == awsv1.AMIFamilyBottlerocket
	// Replaced user data may be for another family, and still gives the labels and taints.
	if family := bootstrapFamily(c.family); family != own.Family && (c.override.UserData == nil || own.Family == "") {
		own = bootstrap.Parse(data, family)
	}
	rest := own.UserData
	if c.override.UserData == nil {
		c.liftUserData(own)
		c.checkJoin(own)
	} else {
		own.Ledger = c.supersede(own.Ledger)
		c.liftUserData(own)
		rest = c.readReplacement(*c.override.UserData)
	}
	if c.family == awsv1.AMIFamilyCustom && !strings.Contains(rest, "karpenter.sh/unregistered") {
		c.record(nodegroup.Entry{
			Setting: "userData", Fate: nodegroup.NoEquivalent, Code: "user-data-custom-family",
			Note: "With the Custom family Karpenter adds nothing, " +
				"and the user data does not register the node with the taint karpenter.sh/unregistered:NoExecute.",
		})
	}
	if c.family == awsv1.AMIFamilyBottlerocket {
		c.checkBottlerocket(rest)
	}
	c.setUserData(rest)
}

func (c *conversion) liftUserData(found bootstrap.Result) {
	maps.Copy(c.bootLabels, found.Labels)
	for _, taint := range found.Taints {
		c.bootTaints = append(slices.DeleteFunc(c.bootTaints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }), taint)
	}
	c.class.InstanceStorePolicy = cmp.Or(found.InstanceStorePolicy, c.class.InstanceStorePolicy)
	if found.Kubelet != nil {
		// Every field is omitempty, so this lays those that are set over the others.
		settings, _ := json.Marshal(found.Kubelet)
		_ = json.Unmarshal(settings, c.class.Kubelet)
	}
	for _, key := range found.LifecycleLabels {
		c.liftLifecycleLabel(key)
	}
	for _, entry := range found.Ledger {
		if entry.Code == "user-data-max-pods-computed" {
			entry = c.settleMaxPods(entry)
		}
		// Labels and taints get their lines once they are merged with the group's own.
		if !strings.HasPrefix(entry.Target, "NodePool.") {
			c.record(entry)
		}
	}
}

// liftLifecycleLabel fixes a label that says at boot whether the node is spot,
// which is possible wherever a pool has one capacity type.
func (c *conversion) liftLifecycleLabel(key string) {
	entry := nodegroup.Entry{Setting: "userData", Value: key + "=$(instance-life-cycle)", Fate: nodegroup.Converted, Target: labelsField}
	spot := slices.Contains(c.group.CapacityTypes, nodegroup.Spot)
	switch {
	case spot && c.env.Improve.OnDemandFallback:
		entry.Fate, entry.Target, entry.Code = nodegroup.NoEquivalent, "", "user-data-approximated"
		if slices.Contains(c.env.SelectedLabels, key) {
			entry.Code = "user-data-computed-at-boot"
		}
		entry.Note = fmt.Sprintf("The label %s says at boot whether the node is spot, so a pool with on-demand fallback cannot carry it.", key)
		entry.Fix = "Select karpenter.sh/capacity-type instead, or turn off improve.onDemandFallback."
	case spot:
		c.bootLabels[key], c.lifecycleLabels = nodegroup.Spot, append(c.lifecycleLabels, key)
		entry.Result = "each pool's capacity type"
	default:
		c.bootLabels[key], entry.Result = nodegroup.OnDemand, nodegroup.OnDemand
	}
	c.record(entry)
}

// relabelOnDemand corrects the lifecycle labels on the on-demand share of a mixed group.
func (c *conversion) relabelOnDemand(pool Pool) {
	for _, key := range c.lifecycleLabels {
		if labels := pool.NodePool.Spec.Template.Labels; labels[key] == nodegroup.Spot {
			labels[key] = nodegroup.OnDemand
		}
	}
}

// settleMaxPods replaces a number computed at boot with the config's, or the nodes'.
func (c *conversion) settleMaxPods(entry nodegroup.Entry) nodegroup.Entry {
	var seen []int32
	for _, node := range c.group.Nodes {
		if pods := node.Status.Capacity.Pods().Value(); pods > 0 {
			seen = append(seen, int32(pods))
		}
	}
	switch {
	case c.override.MaxPods > 0:
		seen, entry.Code, entry.Note = []int32{c.override.MaxPods}, "", "set in the config"
	case len(seen) == 0:
		return entry
	case slices.Min(seen) == slices.Max(seen):
		entry.Code, entry.Note = "", "set at boot; fixed at what the group's nodes have"
	default:
		entry.Code = "user-data-approximated"
		entry.Note += fmt.Sprintf(". Today's nodes have %d to %d; the new ones get the lowest.", slices.Min(seen), slices.Max(seen))
		entry.Fix = fmt.Sprintf("Set %s in the config to choose another number.", c.configKey("maxPods"))
	}
	c.class.Kubelet.MaxPods = new(slices.Min(seen))
	entry.Fate, entry.Target, entry.Result = nodegroup.Approximated, maxPodsField, fmt.Sprint(slices.Min(seen))
	return entry
}

// checkJoin reports a group that EKS does not bootstrap, and whose user data does not either.
func (c *conversion) checkJoin(own bootstrap.Result) {
	launch := c.group.Launch
	wrongFamily := slices.ContainsFunc(own.Ledger, func(e nodegroup.Entry) bool { return e.Code == "user-data-wrong-family" })
	if own.Bootstraps > 0 || wrongFamily || launch.Data.ImageId == nil || c.family == "" || c.family == awsv1.AMIFamilyCustom {
		return
	}
	c.record(nodegroup.Entry{
		Setting: "userData", Fate: nodegroup.Unknown, Code: "user-data-no-bootstrap",
		Note: fmt.Sprintf("The group brings its own AMI, but its user data does not join the cluster. Karpenter will bootstrap it as %s.",
			c.family),
	})
}

func (c *conversion) setUserData(text string) {
	if text == "" {
		return
	}
	c.class.UserData = &text
	if len(text) > userDataRoom {
		c.record(nodegroup.Entry{
			Setting: "userData", Fate: nodegroup.NoEquivalent, Code: "user-data-too-large",
			Note: fmt.Sprintf("The user data is %d bytes unpacked; about %d fit beside Karpenter's own.", len(text), userDataRoom),
		})
	}
	if _, found := bootstrap.MaskSecrets(text); found {
		c.record(nodegroup.Entry{
			Setting: "userData", Fate: nodegroup.Converted, Target: "EC2NodeClass.userData", Code: "user-data-secret",
			Note: "The user data holds what looks like a password, token or key, which is copied to the EC2NodeClass.",
		})
	}
}
