package nodepool_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	karpenter "github.com/aws/karpenter-provider-aws/pkg/providers/amifamily/bootstrap"
	"github.com/google/go-cmp/cmp"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
)

// launchUserData returns what Karpenter's own generator would give a node of the pool.
func launchUserData(t *testing.T, pool *nodepool.Pool) string {
	t.Helper()
	class := pool.NodeClass.Spec
	if class.Kubelet == nil {
		class.Kubelet = &awsv1.KubeletConfiguration{} // as Karpenter's resolver does
	}
	options := karpenter.Options{
		ClusterName: "prod", ClusterEndpoint: "https://new.example.com", ClusterCIDR: aws.String("172.20.0.0/16"), CABundle: aws.String("Y2E="),
		Labels: pool.NodePool.Spec.Template.Labels, Taints: pool.NodePool.Spec.Template.Spec.Taints,
		KubeletConfig: class.Kubelet, CustomUserData: class.UserData, InstanceStorePolicy: class.InstanceStorePolicy,
	}
	encoded, err := map[string]karpenter.Bootstrapper{
		"AL2": karpenter.EKS{Options: options}, "AL2023": karpenter.Nodeadm{Options: options},
		"Bottlerocket": karpenter.Bottlerocket{Options: options}, "Windows2022": karpenter.Windows{Options: options},
	}[pool.NodeClass.AMIFamily()].Script(t.Context())
	if err != nil {
		t.Fatalf("Karpenter rejects the user data: %v\n%s", err, aws.ToString(class.UserData))
	}
	text, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// joinMarks appear once for each time that user data joins a cluster.
var joinMarks = map[string]string{
	"AL2": "/etc/eks/bootstrap.sh", "AL2023": "apiServerEndpoint", "Bottlerocket": "api-server", "Windows2022": "-EKSClusterName",
}

// assertSameNode checks that the launched node joins once, and is set up as the original was.
func assertSameNode(t *testing.T, family, original, launched string) {
	t.Helper()
	before, after := bootstrap.Parse([]byte(original), ""), bootstrap.Parse([]byte(launched), "")
	if after.Bootstraps != 1 || strings.Count(launched, joinMarks[family]) != 1 {
		t.Errorf("it does not join exactly once:\n%s", launched)
	}
	for key, value := range before.Labels {
		if after.Labels[key] != value {
			t.Errorf("label %s is %q, was %q", key, after.Labels[key], value)
		}
	}
	if diff := cmp.Diff(before.Taints, after.Taints); diff != "" {
		t.Errorf("taints differ:\n%s", diff)
	}
	if before.Kubelet == nil {
		return
	}
	if before.Kubelet.MaxPods == nil && after.Kubelet != nil {
		after.Kubelet.MaxPods = nil // the conversion pins the group's default
	}
	if diff := cmp.Diff(before.Kubelet, after.Kubelet); diff != "" {
		t.Errorf("kubelet settings differ:\n%s", diff)
	}
}

func TestRoundTripThroughKarpenter(t *testing.T) {
	const flags = "--node-labels=team=web,tier=gold --register-with-taints=dedicated=web:NoSchedule --max-pods=58 " +
		"--system-reserved=memory=300Mi --eviction-soft=memory.available<5% --eviction-soft-grace-period=memory.available=1m0s"
	for family, c := range map[string]struct {
		userData string
		// want is in the launched user data, in this order.
		want []string
	}{
		"AL2": {
			"#!/bin/bash\nset -e\nyum install -y jq\nARGS='" + flags + " --event-qps=0'\n" +
				"/etc/eks/bootstrap.sh prod --local-disks raid0 \\\n  --kubelet-extra-args \"$ARGS\"\nsystemctl start agent\n",
			[]string{"yum install -y jq", `"eventRecordQPS":0`, "until pgrep", "systemctl start agent", "bootstrap.sh 'prod'", "team=web,tier=gold", "dedicated=web:NoSchedule", "--max-pods=58", "--local-disks raid0"},
		},
		"AL2023": {
			"Content-Type: multipart/mixed; boundary=x\n\n--x\nContent-Type: application/node.eks.aws\n\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n" +
				"spec:\n  cluster: {name: prod, apiServerEndpoint: https://old.example.com}\n  kubelet:\n    config: {shutdownGracePeriod: 30s}\n    flags: ['--v=3', '" + strings.ReplaceAll(flags, " ", "', '") + "']\n" +
				"--x\nContent-Type: text/plain\n\n#cloud-config\npackages: [jq]\n" +
				"--x\nContent-Type: text/x-shellscript\nContent-Transfer-Encoding: base64\n\n" + base64.StdEncoding.EncodeToString([]byte("#!/bin/bash\nsystemctl start agent\n")) + "\n--x--\n",
			[]string{"shutdownGracePeriod: 30s", "--v=3", "text/cloud-config", "packages: [jq]", "systemctl start agent", "maxPods: 58", "key: dedicated", "team=web,tier=gold"},
		},
		"Bottlerocket": {
			"[settings.kubernetes]\napi-server = 'https://old.example.com'\nmax-pods = 58\nregistry-qps = 20\nnode-labels = {team = 'web'}\n" +
				"node-taints = {dedicated = ['web:NoSchedule']}\nsystem-reserved = {memory = '300Mi'}\n[settings.kernel.sysctl]\n'vm.max_map_count' = '262144'\n",
			[]string{"'vm.max_map_count' = '262144'", "max-pods = 58", "registry-qps = 20", "team = 'web'", "dedicated = ['web:NoSchedule']", "memory = '300Mi'"},
		},
		"Windows2022": {
			"<powershell>\nNew-Item C:\\logs\n& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\" -EKSClusterName prod -KubeletExtraArgs '" + flags + "'\n</powershell>",
			[]string{"<powershell>\nNew-Item C:\\logs\n", "-EKSClusterName 'prod'", "team=web,tier=gold", "dedicated=web:NoSchedule", "--max-pods=58"},
		},
	} {
		t.Run(family, func(t *testing.T) {
			pool, raised := bootCase{userData: c.userData, override: nodepool.Override{AMIFamily: family}}.convert(t)
			if codes := bootCodes(raised); pool == nil || codes != "" && codes != "commands-deferred" {
				t.Fatalf("it did not convert cleanly: %+v", raised)
			}
			launched := launchUserData(t, pool)
			assertSameNode(t, family, c.userData, launched)
			rest := launched
			for _, piece := range c.want {
				var found bool
				if _, rest, found = strings.Cut(rest, piece); !found {
					t.Fatalf("%q is missing or out of order in:\n%s", piece, launched)
				}
			}
		})
	}
}

func TestSampleUserData(t *testing.T) {
	dir := os.Getenv("SAMPLES_DIR")
	if dir == "" {
		t.Skip("SAMPLES_DIR is not set")
	}
	// Each of the others must convert with no finding about its content.
	expected := map[string]struct{ codes, quoted string }{
		"al2/tf-eks-mng-custom-ami.txt":                   {"kubelet-flag", "--instance-type t3a.large"},
		"al2023/nodeadm-max-pods-expression.yaml":         {"max-pods-computed", "(default_enis -1)"},
		"bottlerocket/karpenter-labels-taints-proxy.toml": {"invalid-value setting-dropped", "me:Schedule"},
		"bottlerocket/tf-eks-mng-custom-ami.toml":         {"setting-dropped", "192.168.0.10,169.254.20.10"},
	}
	for folder, family := range map[string]string{"al2": "AL2", "al2023": "AL2023", "bottlerocket": "Bottlerocket", "windows": "Windows2022"} {
		files, _ := filepath.Glob(filepath.Join(dir, "userdata-"+folder, "*"))
		if len(files) == 0 {
			t.Errorf("%s has no samples for %s", dir, family)
		}
		for _, file := range files {
			name := folder + "/" + filepath.Base(file)
			t.Run(name, func(t *testing.T) {
				text, err := os.ReadFile(file)
				if err != nil {
					t.Fatal(err)
				}
				pool, raised := bootCase{userData: string(text), override: nodepool.Override{AMIFamily: family}}.convert(t)
				// Some are additions to what EKS writes, and do not join by themselves.
				codes, notes := strings.TrimSpace(strings.Replace(bootCodes(raised), "no-bootstrap ", "", 1)), ""
				for _, entry := range raised {
					notes += entry.Note + "\n"
				}
				if want := expected[name]; pool == nil || strings.TrimSuffix(codes, "no-bootstrap") != want.codes || !strings.Contains(notes, want.quoted) {
					t.Fatalf("raised %q, want %+v:\n%s", codes, want, notes)
				}
				if launched := launchUserData(t, pool); expected[name].codes == "" {
					assertSameNode(t, family, string(text), launched)
				}
			})
		}
	}
}
