package nodepool_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
)

const (
	joinAL2 = "#!/bin/bash\n/etc/eks/bootstrap.sh prod "

	al2AMI          = ekstypes.AMITypesAl2X8664
	bottlerocketAMI = ekstypes.AMITypesBottlerocketX8664
)

// bootCase is a group named "web" whose AMI is its own, with the given user data.
type bootCase struct {
	userData string
	group    fixtures.Group
	override nodepool.Override
	version  string
	improve  nodepool.Improve
}

func (c bootCase) convert(t *testing.T) (*nodepool.Pool, []nodegroup.Entry) {
	t.Helper()
	pools, raised := c.convertAll(t)
	if len(pools) == 0 {
		return nil, raised
	}
	return &pools[0], raised
}

// convertAll returns the pools, and the ledger's entries that raise a finding about user data.
func (c bootCase) convertAll(t *testing.T) ([]nodepool.Pool, []nodegroup.Entry) {
	t.Helper()
	cluster := fixtures.NewCluster("prod")
	cluster.AWS.Cluster.Version = aws.String("1.32")
	c.group.Name = "web"
	if c.group.CustomAMI == "" {
		c.group.CustomAMI = "golden"
	}
	cluster.AddGroup(c.group)
	s, err := cluster.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	groups := nodegroup.Resolve(&s.AWS, s.Kubernetes.Nodes)
	groups[0].Launch.Data.UserData = aws.String(base64.StdEncoding.EncodeToString([]byte(c.userData)))
	out := nodepool.Convert(nodepool.Input{
		Groups: groups, Inventory: &s.AWS, KarpenterVersion: c.version, Improve: c.improve, Overrides: map[string]nodepool.Override{"web": c.override},
	})
	raised := slices.DeleteFunc(out.Ledgers["web"], func(e nodegroup.Entry) bool {
		return !strings.HasPrefix(e.Code, "user-data-") && e.Code != "ami-family-unknown"
	})
	return out.Pools, raised
}

func bootCodes(entries []nodegroup.Entry) string {
	var codes []string
	for _, entry := range entries {
		codes = append(codes, strings.TrimPrefix(entry.Code, "user-data-"))
	}
	slices.Sort(codes)
	return strings.Join(slices.Compact(codes), " ")
}

func TestUserDataFindings(t *testing.T) {
	const computed = joinAL2 + `--kubelet-extra-args "--max-pods=$(calc)"`
	const toml = "[settings.kubernetes]\napi-server = 'e'\n"
	for name, c := range map[string]struct {
		bootCase
		codes string
	}{
		"plain":                       {bootCase{userData: joinAL2}, ""},
		"family unknown":              {bootCase{userData: "#!/bin/bash\n/opt/join"}, "ami-family-unknown"},
		"family set, no call":         {bootCase{userData: "#!/bin/bash\n/opt/join", override: nodepool.Override{AMIFamily: "AL2023"}}, "no-bootstrap"},
		"family set wrong":            {bootCase{userData: joinAL2, override: nodepool.Override{AMIFamily: "AL2023"}}, "wrong-family"},
		"custom family":               {bootCase{userData: joinAL2, override: nodepool.Override{AMIFamily: "Custom"}}, "custom-family"},
		"custom family that joins":    {bootCase{userData: joinAL2, override: nodepool.Override{AMIFamily: "Custom", UserData: aws.String("join karpenter.sh/unregistered:NoExecute")}}, ""},
		"max pods computed":           {bootCase{userData: computed}, "max-pods-computed"},
		"max pods from the config":    {bootCase{userData: computed, override: nodepool.Override{MaxPods: 50}}, ""},
		"max pods from nodes":         {bootCase{userData: computed, group: fixtures.Group{Nodes: 2, AMIType: al2AMI}}, ""},
		"secret":                      {bootCase{userData: "#!/bin/bash\nagent --token hunter2\n/etc/eks/bootstrap.sh prod"}, "secret"},
		"large":                       {bootCase{userData: joinAL2 + "\necho " + strings.Repeat("a ", 7000)}, "too-large"},
		"not so large":                {bootCase{userData: joinAL2 + "\necho " + strings.Repeat("a ", 6000)}, ""},
		"replaced, all was read":      {bootCase{userData: joinAL2, override: nodepool.Override{UserData: aws.String("")}}, ""},
		"replaced, some was not":      {bootCase{userData: joinAL2 + "--kubelet-extra-args --root-dir=/d", override: nodepool.Override{UserData: aws.String("")}}, "replaced"},
		"replacement is checked":      {bootCase{userData: joinAL2, override: nodepool.Override{UserData: aws.String("#!/bin/bash\ntrue && /etc/eks/bootstrap.sh prod")}}, "bootstrap-hidden"},
		"setting Karpenter knows":     {bootCase{userData: toml + "log-level = 4", version: "1.9"}, ""},
		"setting it learned later":    {bootCase{userData: toml + "log-level = 4", version: "v1.8.2"}, "setting-dropped"},
		"setting it does not know":    {bootCase{userData: toml + "standalone-mode = false"}, "setting-dropped"},
		"setting of another type":     {bootCase{userData: toml + "registry-qps = '5'"}, "invalid-value"},
		"field it did not yet honour": {bootCase{userData: toml + "eviction-max-pod-grace-period = 5", version: "1.4"}, "setting-dropped"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, raised := c.convert(t); bootCodes(raised) != c.codes {
				t.Errorf("raised %q, want %q: %+v", bootCodes(raised), c.codes, raised)
			}
		})
	}
}

func TestCustomAMIFamilyIsInferred(t *testing.T) {
	for name, c := range map[string]struct {
		bootCase
		family string
	}{
		"from a call":         {bootCase{userData: joinAL2}, "AL2"},
		"from a NodeConfig":   {bootCase{userData: "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"}, "AL2023"},
		"from TOML":           {bootCase{userData: "[settings.kernel]\na = 1"}, "Bottlerocket"},
		"from the AMI's name": {bootCase{group: fixtures.Group{CustomAMI: "amazon-eks-node-1.32-v20250101"}}, "AL2"},
		"from the nodes":      {bootCase{group: fixtures.Group{Nodes: 1, AMIType: bottlerocketAMI}}, "Bottlerocket"},
		"Windows by its name": {bootCase{userData: "<powershell>ls</powershell>", group: fixtures.Group{CustomAMI: "Windows_Server-2019-English-Core"}}, "Windows2019"},
	} {
		t.Run(name, func(t *testing.T) {
			pool, raised := c.convert(t)
			if pool == nil || pool.NodeClass.AMIFamily() != c.family {
				t.Fatalf("got %+v and %+v, want %s", pool, raised, c.family)
			}
		})
	}
	_, raised := bootCase{userData: "<powershell>ls</powershell>"}.convert(t)
	if !strings.Contains(fmt.Sprint(raised), "groups.web.amiFamily") {
		t.Errorf("no finding names the key that settles the Windows release: %+v", raised)
	}
}

func TestReplacedUserDataKeepsWhatWasLifted(t *testing.T) {
	const original = "#!/bin/bash\ntouch /old\n/etc/eks/bootstrap.sh prod --kubelet-extra-args '--node-labels=a=1,b=1 --register-with-taints=k:NoSchedule --max-pods=20'"
	for _, c := range []struct{ replacement, userData, b string }{
		{"", "", "1"},
		{"#!/bin/bash\ntouch /new\n", "#!/bin/bash\ntouch /new\n", "1"},
		{joinAL2 + "--kubelet-extra-args --node-labels=b=2", "", "2"},
	} {
		pool, raised := bootCase{userData: original, override: nodepool.Override{UserData: &c.replacement}}.convert(t)
		if pool == nil || len(raised) > 0 {
			t.Fatalf("%q raised %+v", c.replacement, raised)
		}
		template, class := pool.NodePool.Spec.Template, pool.NodeClass.Spec
		if aws.ToString(class.UserData) != c.userData || template.Labels["a"] != "1" || template.Labels["b"] != c.b ||
			len(template.Spec.Taints) != 1 || aws.ToInt32(class.Kubelet.MaxPods) != 20 {
			t.Errorf("%q gave %+v and %+v", c.replacement, template, class)
		}
	}
}

func TestComputedMaxPodsIsWhatTheNodesHave(t *testing.T) {
	pool, _ := bootCase{
		userData: joinAL2 + `--kubelet-extra-args "--max-pods=$(calc)"`, group: fixtures.Group{Nodes: 2, MaxPods: 98, AMIType: al2AMI},
	}.convert(t)
	if pool == nil || aws.ToInt32(pool.NodeClass.Spec.Kubelet.MaxPods) != 98 {
		t.Errorf("got %+v", pool)
	}
}

func TestMaxPodsSetByAScriptIsSettled(t *testing.T) {
	for name, script := range map[string]string{
		"jq":           `echo "$(jq .maxPods=98 $F)" > $F`,
		"sourced file": "cat >/etc/profile.d/bootstrap.sh <<E\nexport KUBELET_EXTRA_ARGS=--max-pods=98\nE",
		"AMI's table":  `echo "m5.large 98" > /etc/eks/eni-max-pods.txt`,
	} {
		userData := "#!/bin/bash\n" + script + "\n/etc/eks/bootstrap.sh prod"
		if _, raised := (bootCase{userData: userData}).convert(t); bootCodes(raised) != "max-pods-computed" {
			t.Errorf("%s with nothing to go by raised %+v", name, raised)
		}
		for _, c := range []bootCase{
			{userData: userData, group: fixtures.Group{Nodes: 2, MaxPods: 98, AMIType: al2AMI}},
			{userData: userData, override: nodepool.Override{MaxPods: 98}},
		} {
			if pool, raised := c.convert(t); len(raised) > 0 || aws.ToInt32(pool.NodeClass.Spec.Kubelet.MaxPods) != 98 {
				t.Errorf("%s gave %+v and %+v", name, pool, raised)
			}
		}
	}
}

func TestLifecycleLabelFollowsTheCapacityType(t *testing.T) {
	mixed := fixtures.Group{SelfManaged: true, Distribution: &asgtypes.InstancesDistribution{OnDemandPercentageAboveBaseCapacity: aws.Int32(50)}}
	for name, c := range map[string]struct {
		bootCase
		labels, codes string
	}{
		"on-demand": {bootCase{}, "web=on-demand", ""},
		"spot":      {bootCase{group: fixtures.Group{Spot: true}}, "web=spot", ""},
		"mixed":     {bootCase{group: mixed}, "web=spot web-on-demand=on-demand", ""},
		"fallback":  {bootCase{group: fixtures.Group{Spot: true}, improve: nodepool.Improve{OnDemandFallback: true}}, "web=", "approximated"},
	} {
		c.userData = joinAL2 + `--kubelet-extra-args "--node-labels=life=$(imds meta-data/instance-life-cycle)"`
		pools, raised := c.convertAll(t)
		var labels []string
		for _, pool := range pools {
			labels = append(labels, pool.NodePool.Name+"="+pool.NodePool.Spec.Template.Labels["life"])
		}
		if strings.Join(labels, " ") != c.labels || bootCodes(raised) != c.codes {
			t.Errorf("%s: got %v and %+v", name, labels, raised)
		}
	}
}
