package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/pelletier/go-toml/v2"
)

// check parses input and tests what must hold for any input.
func check(t *testing.T, input, family string) {
	result := Parse([]byte(input), family)
	if again := Parse([]byte(input), family); !reflect.DeepEqual(result, again) {
		t.Fatalf("two parses differ:\n%+v\n%+v", result, again)
	}
	clean := true
	for _, entry := range result.Ledger {
		if strings.ContainsFunc(entry.Setting+entry.Value+entry.Note, unicode.IsControl) {
			t.Fatalf("a control character reached the ledger: %+v", entry)
		}
		clean = clean && (entry.Code == "" || entry.Code == "user-data-commands-deferred")
	}
	for key, value := range result.Labels {
		if isComputed(key + value) {
			t.Fatalf("label %s=%s is not known before boot", key, value)
		}
	}
	if !clean || result.Rest == "" {
		return
	}
	// Where nothing was reported, what remains must be fit to launch.
	switch result.Family {
	case Bottlerocket:
		if err := toml.Unmarshal([]byte(result.Rest), new(map[string]any)); err != nil {
			t.Fatalf("the rest is not TOML: %v\n%s", err, result.Rest)
		}
	case Windows:
		if _, err := splitPowerShell(result.Rest); err != nil {
			t.Fatalf("the rest is not PowerShell: %v\n%s", err, result.Rest)
		}
	default:
		if _, err := messageParts(result.Rest); err != nil {
			t.Fatalf("the rest is not MIME: %v\n%s", err, result.Rest)
		}
	}
}

func messageParts(text string) ([]part, error) {
	var split splitter
	err := split.addDocument(text, nil, 0)
	return split.parts, err
}

func FuzzShell(f *testing.F) {
	f.Add("set -e\nA=b\nL=\"x=$A,y=$(id)\"\n/etc/eks/bootstrap.sh c \\\n --kubelet-extra-args \"--node-labels=$L --max-pods ${N:-9} --event-qps=0\"\ntouch /x\n")
	f.Add("X=(--local-disks mount)\nexport USE_MAX_PODS=false\nsudo bash /etc/eks/bootstrap.sh c \"${X[@]}\" | tee log || exit 1\ncat <<E >f\n$X\nE\ncfn-signal $?")
	f.Add("f() { for i in 1; do read A; done; }\nif f; then /etc/eks/bootstrap.sh c; fi; ((n++)); echo `a` $'\\n' ${B:=c}")
	f.Add(`sed -i 's/KUBELET_EXTRA_ARGS=$2/KUBELET_EXTRA_ARGS="$2 --register-with-taints=a:NoSchedule --eviction-hard=pid.available<1%"/' /etc/eks/bootstrap.sh`)
	f.Fuzz(func(t *testing.T, script string) { check(t, "#!/bin/bash\n"+script, "") })
}

func FuzzEnvelope(f *testing.F) {
	const script = "#!/bin/sh\n/etc/eks/bootstrap.sh c\n"
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(script))
	_ = writer.Close()
	encoded := base64.StdEncoding.EncodeToString(packed.Bytes())
	f.Add(packed.String())
	f.Add(encoded)
	f.Add("Content-Type: multipart/mixed; boundary=a\n\n--a\nContent-Type: application/gzip\nContent-Transfer-Encoding: base64\n\n" + encoded +
		"\n--a\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Disposition: attachment; filename=z\nMerge-Type: list(append)\n\n#!/bin/sh\nls\n--b--\n--a--\n")
	f.Fuzz(func(t *testing.T, input string) { check(t, input, "") })
}

func FuzzYAML(f *testing.F) {
	f.Add(`apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: c, apiServerEndpoint: e}
  instance: {localStorage: {strategy: RAID0}}
  kubelet:
    flags: [--v=5, "--node-labels=a=b"]
    config: &c {maxPods: 9, kubeReserved: {cpu: 1}, registerWithTaints: [{key: k, effect: NoExecute}], other: 1}
---
kind: NodeConfig
`)
	f.Add(`#cloud-config
packages: [jq]
runcmd: [ls, [bash, -c, "source /etc/eksctl/kubelet.env"], [/var/lib/cloud/scripts/eksctl/a]]
write_files:
- {path: /etc/eksctl/kubelet.env, content: "NODE_LABELS=a=b\nMAX_PODS=9"}
- {path: /etc/eksctl/kubelet-extra.json, content: '{"evictionHard":{"pid.available":"1%"},"x":1}'}
- {path: /var/lib/cloud/scripts/eksctl/a, content: /etc/eks/bootstrap.sh c}
`)
	f.Fuzz(func(t *testing.T, document string) { check(t, document, "") })
}

func FuzzTOML(f *testing.F) {
	f.Add("[settings.kubernetes]\napi-server = 'e'\nmax-pods = 9\ncluster-dns-ip = ['::1']\nnode-labels = {a = 'b'}\n[settings.kubernetes.node-taints]\nk = ['v:NoSchedule']\n[[settings.mirrors]]\npassword = \"x\"\nat = 2020-01-01\n")
	f.Fuzz(func(t *testing.T, document string) { check(t, document, Bottlerocket) })
}

func FuzzPowerShell(f *testing.F) {
	f.Add("<powershell>\n<# c #>\n[string]$F = \"$env:P\\Start-EKSBootstrap.ps1\"\n$L = 'a=b'; $H = @'\nx\n'@\nif ($L) { ls }\n& $F -EKSClusterName c `\n -KubeletExtraArgs \"--node-labels=$L\" 3>&1\n$E = $?\n</powershell><persist>true</persist>")
	f.Fuzz(func(t *testing.T, script string) { check(t, script, Windows) })
}
