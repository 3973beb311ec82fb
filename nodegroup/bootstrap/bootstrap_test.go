package bootstrap_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap"
)

const call = "/etc/eks/bootstrap.sh prod "

func shell(lines ...string) string  { return "#!/bin/bash\n" + strings.Join(lines, "\n") + "\n" }
func withFlags(flags string) string { return shell(call + "--kubelet-extra-args '" + flags + "'") }
func nodeConfig(spec string) string {
	return "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: " + spec + "\n"
}
func powerShell(lines ...string) string {
	return "<powershell>\n[string]$Join = \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\"\n" + strings.Join(lines, "\n") + "\n</powershell>"
}

// multipart takes pairs of headers and bodies.
func multipart(boundary string, parts ...string) string {
	text := "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"" + boundary + "\"\n"
	for pair := range slices.Chunk(parts, 2) {
		text += "\n--" + boundary + "\nContent-Type: " + pair[0] + "\n\n" + pair[1]
	}
	return text + "\n--" + boundary + "--\n"
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func compress(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return packed.String()
}

// lifted writes what Parse lifted as one line.
func lifted(r bootstrap.Result) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		items = append(items, key+"="+r.Labels[key])
	}
	for _, key := range r.LifecycleLabels {
		items = append(items, key+"=LIFECYCLE")
	}
	for _, taint := range r.Taints {
		items = append(items, taint.ToString())
	}
	if r.Kubelet != nil {
		kubelet, _ := json.Marshal(r.Kubelet)
		items = append(items, strings.ReplaceAll(string(kubelet), `"`, ""))
	}
	if r.InstanceStorePolicy != nil {
		items = append(items, string(*r.InstanceStorePolicy))
	}
	return strings.Join(items, " ")
}

// findings returns the codes raised, without their common prefix, and their messages.
func findings(r bootstrap.Result) (codes, notes string) {
	var all []string
	for _, entry := range r.Ledger {
		if entry.Code != "" {
			all = append(all, strings.TrimPrefix(entry.Code, "user-data-"))
			notes += entry.Note + "\n"
		}
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), " "), notes
}

func assertInOrder(t *testing.T, text string, pieces []string) {
	t.Helper()
	rest := text
	for _, piece := range pieces {
		var found bool
		if _, rest, found = strings.Cut(rest, piece); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", piece, text)
		}
	}
}

type parseCase struct {
	name, input string
	ami         bootstrap.Family
	lifted      string
	// codes are those raised, and quoted is part of their messages.
	codes, quoted string
	// kept are in the remaining user data, in order; with none, nothing may remain.
	kept, gone []string
}

func run(t *testing.T, family bootstrap.Family, cases []parseCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got := bootstrap.Parse([]byte(c.input), c.ami)
			codes, notes := findings(got)
			if codes != c.codes || !strings.Contains(notes, c.quoted) {
				t.Errorf("raised %q, want %q quoting %q:\n%s", codes, c.codes, c.quoted, notes)
			}
			if lifted(got) != c.lifted {
				t.Errorf("lifted %s, want %s", lifted(got), c.lifted)
			}
			if got.Bootstraps > 0 && got.Family != family {
				t.Errorf("family %q, want %q", got.Family, family)
			}
			if c.kept == nil && got.UserData != "" {
				t.Errorf("kept:\n%s", got.UserData)
			}
			assertInOrder(t, got.UserData, c.kept)
			for _, piece := range c.gone {
				if strings.Contains(got.UserData, piece) {
					t.Errorf("%q is still in:\n%s", piece, got.UserData)
				}
			}
		})
	}
}

func TestEnvelopes(t *testing.T) {
	script := withFlags("--node-labels=a=b")
	aliases := "[&a " + strings.Repeat("a", 9000) + strings.Repeat(", *a", 100) + "]"
	deep := script
	for i := range 7 {
		deep = multipart(fmt.Sprint("b", i), "text/plain", deep)
	}
	run(t, bootstrap.AL2, []parseCase{
		{name: "empty"},
		{name: "base64", input: encode(script), lifted: "a=b"},
		{name: "gzip in base64", input: encode(compress(script)), lifted: "a=b"},
		{name: "CRLF", input: strings.ReplaceAll(multipart("x", "text/x-shellscript", script), "\n", "\r\n"), lifted: "a=b"},
		{name: "base64 part", input: multipart("x", "text/x-shellscript\nContent-Transfer-Encoding: base64", encode(shell("touch /a"))), kept: []string{"touch /a"}, gone: []string{"base64"}},
		{name: "gzip part", input: multipart("x", "application/x-gzip\nContent-Transfer-Encoding: base64", encode(compress(script))), lifted: "a=b"},
		{name: "nested", input: multipart("x", "text/plain", multipart("y", "text/x-shellscript", script)), lifted: "a=b"},
		{name: "nested too deep", input: deep, codes: "unreadable", quoted: "nested more than"},
		{name: "gzip bomb", input: compress(strings.Repeat("a ", 5<<20)), codes: "unreadable", quoted: "larger than 256 KiB"},
		{name: "aliases in a NodeConfig", input: nodeConfig(aliases), codes: "unreadable", quoted: "larger than"},
		{name: "aliases in cloud-config", input: "#cloud-config\nruncmd: " + aliases, codes: "unreadable", quoted: "larger than", kept: []string{"runcmd"}},
		{name: "an alias of itself", input: nodeConfig("&a [*a]"), codes: "unreadable"},
		{name: "a long variable used often", input: shell("A="+strings.Repeat("a", 9000), strings.Repeat("B=$A\n", 200), call+"--kubelet-extra-args $B"), codes: "computed-at-boot"},
		{name: "damaged gzip", input: compress(script)[:30], codes: "unreadable", quoted: "gzip"},
		{name: "no closing boundary", input: strings.TrimSuffix(multipart("x", "text/x-shellscript", script), "--x--\n"), codes: "unreadable", quoted: "boundary"},
		{name: "binary", input: "\xff\xfe\x00", codes: "unreadable", quoted: "UTF-8"},
		{name: "prose", input: "hello there", codes: "unreadable", quoted: "hello there"},
		{name: "include", input: "#include\nhttps://example.com/x", codes: "unreadable", quoted: "text/x-include-url", kept: []string{"example.com/x"}},
		{name: "our boundary in a script", input: shell("cat <<E", "--BOUNDARY", "E"), kept: []string{`-BOUNDARY"`, "cat <<E\n--BOUNDARY\nE"}},
		{name: "Karpenter's boundary in a script", input: shell("cat <<E", "--//", "E"), codes: "invalid-value", kept: []string{"cat"}},
		{name: "script for Bottlerocket", input: script, ami: bootstrap.Bottlerocket, codes: "wrong-family"},
		{name: "TOML for AL2", input: "[settings.kernel]\na = 1", ami: bootstrap.AL2, codes: "wrong-family"},
	})
}

func TestAL2(t *testing.T) {
	run(t, bootstrap.AL2, []parseCase{
		{
			name: "variables, quoting and continued lines",
			input: shell("set -e", "TEAM=web", `LABELS="team=${TEAM}"`, `LABELS+=",tier=${TIER:-gold}"`, "KEEP=1", "touch /a$KEEP",
				"sudo "+call+"\\", `  --kubelet-extra-args "--node-labels=$LABELS \`, ` --register-with-taints 'a=b:NoSchedule,c:NoExecute' --max-pods=58"`),
			lifted: "team=web tier=gold a=b:NoSchedule c:NoExecute {maxPods:58}",
			kept:   []string{"set -e\nKEEP=1\ntouch /a$KEEP"}, gone: []string{"bootstrap.sh", "LABELS", "TEAM"},
		},
		{name: "array", input: shell(`A=(--kubelet-extra-args "--max-pods=9 --node-labels=a=b")`, `A+=(--local-disks raid0)`, call+`"${A[@]}"`), lifted: "a=b {maxPods:9} RAID0"},
		{name: "exported options", input: shell("export KUBELET_EXTRA_ARGS=--max-pods=9", "DNS_CLUSTER_IP=10.0.0.1", call), lifted: "{maxPods:9}"},
		{name: "every map", input: withFlags("--kube-reserved cpu=1,memory=1Gi --system-reserved=pid=9 --eviction-hard=memory.available<5% --eviction-soft=nodefs.available<1Gi --eviction-soft-grace-period=nodefs.available=90s"),
			lifted: "{systemReserved:{pid:9},kubeReserved:{cpu:1,memory:1Gi},evictionHard:{memory.available:5%},evictionSoft:{nodefs.available:1Gi},evictionSoftGracePeriod:{nodefs.available:1m30s}}"},
		{name: "labels add up, taints do not", input: withFlags("--node-labels=a=1 --node-labels=b=2 --register-with-taints=x:NoSchedule --register-with-taints=y:NoSchedule"), lifted: "a=1 b=2 y:NoSchedule"},
		{name: "no max pods means the kubelet's default", input: shell(call + "--use-max-pods false"), lifted: "{maxPods:110}"},
		{name: "flag for the config file", input: withFlags("--event-qps=0 --feature-gates=A=true"), kept: []string{`jq '. * {"eventRecordQPS":0,"featureGates":{"A":true}}'`}},
		{name: "flag with no field", input: withFlags("--root-dir /data"), codes: "kubelet-flag", quoted: "(line 2): Karpenter has no field for this kubelet setting, and no way to pass it on AL2: `--root-dir /data`"},
		{name: "log level", input: withFlags("--v=4"), codes: "approximated", quoted: "--v=4"},
		{name: "default log level", input: withFlags("--v=2")},
		{name: "options as commands", input: shell(call + "--local-disks mount --containerd-config-file /etc/c.toml"), kept: []string{"cp '/etc/c.toml' ", "setup-local-disks 'mount'"}},
		{name: "option with no field", input: shell(call + "--pause-container-version 3.9"), codes: "bootstrap-option", quoted: "--pause-container-version 3.9"},
		{name: "two DNS addresses", input: shell(call + "--dns-cluster-ip 10.0.0.1,10.0.0.2"), lifted: "{clusterDNS:[10.0.0.1,10.0.0.2]}", codes: "setting-dropped"},
		{name: "bad values", input: withFlags("--max-pods=many --node-labels=ok=1,a=b/c --register-with-taints=a=b:Never"), lifted: "ok=1", codes: "invalid-value", quoted: "a=b:Never"},
		{name: "computed label", input: shell("Z=$(imds zone)", call+`--kubelet-extra-args "--node-labels=a=b,zone=$Z"`), lifted: "a=b", codes: "computed-at-boot", quoted: "zone=$(imds zone)", kept: []string{"Z="}},
		{name: "computed cluster name", input: shell("/etc/eks/bootstrap.sh $(cat /name) --b64-cluster-ca `cat /ca`")},
		{name: "computed max pods", input: shell(call + `--use-max-pods false --kubelet-extra-args "--max-pods=$(calc)"`), codes: "max-pods-computed", quoted: "$(calc)"},
		{name: "lifecycle label", input: shell(call + `--kubelet-extra-args "--node-labels=life=$(imds meta-data/instance-life-cycle)"`), lifted: "life=LIFECYCLE"},
		{name: "set under a condition", input: shell("L=a", "if test -e /x; then L=b; fi", call+`--kubelet-extra-args --node-labels=l=$L`), codes: "computed-at-boot", quoted: "l=$L", kept: []string{"L=a", "if"}},
		{name: "set by a function", input: shell("f() { L=b; }", "L=a", "f", call+`--kubelet-extra-args --node-labels=l=$L`), codes: "computed-at-boot", kept: []string{"f()"}},
		{name: "set by a sourced file", input: shell(". /etc/env", call+`--kubelet-extra-args "$ARGS"`), codes: "computed-at-boot", quoted: "$ARGS", kept: []string{". /etc/env"}},
		{name: "set before a sourced file", input: shell("L=a", ". /etc/env", call+`--kubelet-extra-args --node-labels=l=$L`), codes: "computed-at-boot", kept: []string{". /etc/env"}},
		{name: "doubling variable", input: shell("A=aa", strings.Repeat("A=$A$A\n", 60), call+`--kubelet-extra-args --node-labels=l=$A`), codes: "computed-at-boot"},
		{name: "commands after", input: shell("touch /a", call, "touch /b"), codes: "commands-deferred", quoted: "(line 4): this ran after bootstrap.sh", kept: []string{"touch /a", "until pgrep -x kubelet", "touch /b\n) >>", "&"}},
		{name: "echo and cfn-signal after", input: shell(call, "/opt/aws/bin/cfn-signal --exit-code $? \\\n --stack s", "echo done"), kept: []string{"echo done"}, gone: []string{"cfn-signal", "until"}},
		{name: "logged and guarded", input: shell(call + "--local-disks raid0 2>&1 | tee /log || exit 1"), lifted: "RAID0"},
		{name: "in an && chain", input: shell("touch /a && " + call + "--local-disks raid0"), codes: "bootstrap-hidden", kept: []string{"touch /a"}},
		{name: "under a condition", input: shell("if true; then", call, "fi"), codes: "bootstrap-hidden", quoted: "(line 3)", kept: []string{"if true"}},
		{name: "written to a file", input: shell("cat >/join.sh <<E", call, "E", "sh /join.sh"), codes: "bootstrap-hidden", kept: []string{"cat"}},
		{name: "called twice", input: shell(call, call), codes: "bootstrap-hidden"},
		{name: "in a comment", input: shell("# "+call, "touch /a"), kept: []string{"touch /a"}},
		{name: "in Python", input: "#!/usr/bin/python3\nos.system('/etc/eks/bootstrap.sh prod')", codes: "bootstrap-hidden", kept: []string{"os.system"}},
		{name: "on AL2023", input: shell(call), ami: bootstrap.AL2023, codes: "wrong-family", kept: []string{"bootstrap.sh"}},
		{name: "not shell", input: shell("if then fi ("), codes: "unreadable", quoted: "(line 2)", kept: []string{"if then"}},
		{name: "eksctl's max pods", input: shell(`sed -i 's/KUBELET_EXTRA_ARGS=$2/KUBELET_EXTRA_ARGS="$2 --max-pods=42"/' /etc/eks/bootstrap.sh`), lifted: "{maxPods:42}"},
		{name: "edit of bootstrap.sh", input: shell(`sed -i '2i source /etc/profile' /etc/eks/bootstrap.sh`), codes: "edits-bootstrap", kept: []string{"sed"}},
		{name: "max pods by jq", input: shell(`echo "$(jq .maxPods=9 $F)" > $F`), codes: "max-pods-computed", quoted: "jq .maxPods=9", kept: []string{"jq"}},
		{name: "reserved memory by jq", input: shell(`echo "$(jq .kubeReserved.memory=9 $F)" > $F`), codes: "hidden-setting", quoted: "kubeReserved", kept: []string{"jq"}},
		{name: "other setting by jq", input: shell(`echo "$(jq .kubeAPIQPS=9 $F)" > $F`), kept: []string{"jq"}},
		{name: "lifecycle hook", input: shell("aws autoscaling complete-lifecycle-action"), codes: "needs-group", kept: []string{"aws"}},
		{name: "other AWS call", input: shell("aws s3 cp s3://b/k /k"), kept: []string{"aws"}},
		{name: "proxy", input: shell("export HTTPS_PROXY=http://p", "touch /a", call), codes: "approximated", quoted: "HTTPS_PROXY", kept: []string{"HTTPS_PROXY"}},
		{
			name: "parts keep their side of the call",
			input: multipart("x", "text/x-shellscript\nContent-Disposition: attachment; filename=z.sh", shell("touch /after"),
				"text/x-shellscript\nContent-Disposition: attachment; filename=x.sh", shell("touch /before"),
				"text/x-shellscript\nContent-Disposition: attachment; filename=y.sh", shell(call)),
			kept: []string{"touch /before", "filename=post-bootstrap-003", "touch /after"}, gone: []string{"x.sh"},
		},
	})
}

func TestAL2023(t *testing.T) {
	const kind = "application/node.eks.aws"
	run(t, bootstrap.AL2023, []parseCase{
		{name: "only what Karpenter writes", input: nodeConfig("{cluster: {name: c, apiServerEndpoint: e, cidr: x}, instance: {localStorage: {strategy: RAID0}}}"), lifted: "RAID0"},
		{name: "mounted disks", input: nodeConfig("{instance: {localStorage: {strategy: Mount}}}"), kept: []string{"strategy: Mount"}},
		{
			name:   "flags beat config, and others stay",
			input:  nodeConfig(`{kubelet: {config: {maxPods: 9, shutdownGracePeriod: 30s, clusterDNS: [10.0.0.1, 10.0.0.2]}, flags: [--max-pods=20, --v=5, '--node-labels="a=b"']}}`),
			lifted: "a=b {clusterDNS:[10.0.0.1,10.0.0.2],maxPods:20}", kept: []string{kind, "shutdownGracePeriod: 30s", "--v=5"}, gone: []string{"maxPods", "labels"},
		},
		{
			name: "later parts merge over earlier ones",
			input: multipart("x", kind, nodeConfig("{kubelet: {config: {maxPods: 9, systemReserved: {cpu: 1}}}}"), "text/x-shellscript", shell("touch /a"),
				kind, nodeConfig("{kubelet: {config: {maxPods: 10, systemReserved: {memory: 1Gi}, registerWithTaints: [{key: k, effect: NoExecute}]}}}")),
			lifted: "k:NoExecute {maxPods:10,systemReserved:{cpu:1,memory:1Gi}}", kept: []string{"touch /a"}, gone: []string{kind},
		},
		{name: "two documents", input: nodeConfig("{kubelet: {config: {maxPods: 9}}}") + "---\n" + nodeConfig("{kubelet: {flags: [--node-labels=a=b]}}"), lifted: "a=b {maxPods:9}", codes: "approximated"},
		{name: "a flag that hid defaults", input: nodeConfig("{kubelet: {flags: [--kube-reserved=cpu=1]}}"), lifted: "{kubeReserved:{cpu:1}}", codes: "approximated"},
		{name: "expression", input: nodeConfig("{kubelet: {maxPodsExpression: max_pods - 1}}"), codes: "max-pods-computed", quoted: "max_pods - 1"},
		{name: "signal with no field", input: nodeConfig("{kubelet: {config: {evictionHard: {containerfs.available: 5%}}}}"), codes: "invalid-value", quoted: "containerfs.available"},
		{name: "not YAML", input: nodeConfig("{"), codes: "unreadable", quoted: "line"},
		{name: "on AL2", input: nodeConfig("{}"), ami: bootstrap.AL2, codes: "wrong-family"},
		{name: "nodeadm with its own file", input: shell("nodeadm init -c file:///etc/n.yaml"), codes: "bootstrap-hidden", kept: []string{"nodeadm"}},
		{name: "NodeConfig written by a script", input: shell("cat >/etc/eks/nodeadm.d/a.yaml <<E", nodeConfig("{kubelet: {flags: [--node-labels=a=$B]}}"), "E"), codes: "hidden-setting", kept: []string{"nodeadm.d"}},
		{name: "cloud-config is wrapped", input: "#cloud-config\npackages: [jq] # tools\n", ami: bootstrap.AL2023, kept: []string{"text/cloud-config", "packages: [jq] # tools"}},
	})
}

// eksctl builds user data in the layout that eksctl uses for a self-managed AL2 group.
func eksctl(extra string, commands ...string) string {
	return encode(compress(`#cloud-config
packages: null
runcmd:
- ` + strings.Join(commands, "\n- ") + `
- [/var/lib/cloud/scripts/eksctl/bootstrap.helper.sh]
write_files:
- {path: /etc/eksctl/kubelet-extra.json, content: '` + extra + `'}
- {path: /etc/eksctl/kubelet.env, content: "CLUSTER_NAME=prod\nNODE_LABELS=a=b\nNODE_TAINTS=k=v:NoSchedule\nMAX_PODS=30\nCLUSTER_DNS=10.100.0.10\nCONTAINER_RUNTIME=containerd"}
- {path: /var/lib/cloud/scripts/eksctl/bootstrap.al2.sh, content: "/etc/eks/bootstrap.sh $CLUSTER_NAME"}
- {path: /var/lib/cloud/scripts/eksctl/bootstrap.helper.sh, content: "ARGS=--node-labels=$NODE_LABELS"}
`))
}

func TestCloudConfig(t *testing.T) {
	const join = "[/var/lib/cloud/scripts/eksctl/bootstrap.al2.sh]"
	const settings = "a=b node-lifecycle=LIFECYCLE k=v:NoSchedule {clusterDNS:[10.100.0.10],maxPods:30"
	run(t, bootstrap.AL2, []parseCase{
		{name: "eksctl", input: eksctl("{}", join), lifted: settings + "}"},
		{
			name: "eksctl with commands and kubelet settings", input: eksctl(`{"evictionHard":{"memory.available":"1Gi"},"registryBurst":5}`, "[/bin/bash, -c, touch /a]", join),
			lifted: settings + ",evictionHard:{memory.available:1Gi,nodefs.available:10%,nodefs.inodesFree:5%}}",
			kept:   []string{"text/x-shellscript", "'/bin/bash' '-c' 'touch /a'", `{"registryBurst":5}`}, gone: []string{"eksctl", "runcmd"},
		},
		{name: "eksctl with half of kubeReserved", input: eksctl(`{"kubeReserved":{"cpu":"1"}}`, join), lifted: settings + ",kubeReserved:{cpu:1,ephemeral-storage:1Gi}}", codes: "computed-at-boot"},
		{
			name:   "eksctl with its own command",
			input:  eksctl("{}", `[/bin/bash, -c, "source /var/lib/cloud/scripts/eksctl/bootstrap.helper.sh\n/etc/eks/bootstrap.sh $CLUSTER_NAME --kubelet-extra-args --node-labels=$NODE_LABELS"]`),
			lifted: "a=b node-lifecycle=LIFECYCLE", kept: []string{"#cloud-config", "kubelet.env", "source "}, gone: []string{"runcmd"},
		},
		{
			name: "runcmd moves before Karpenter's call", input: "#cloud-config\npackages: [jq]\nruncmd:\n- touch /a\n- [/etc/eks/bootstrap.sh, prod, --kubelet-extra-args, --max-pods=9]\n",
			lifted: "{maxPods:9}", kept: []string{"\n\n#cloud-config\npackages: [jq]", "text/x-shellscript", "touch /a"}, gone: []string{"runcmd", "bootstrap.sh"},
		},
		{name: "runcmd that does not join stays", input: "#cloud-config\nruncmd: [touch /a]\n", kept: []string{"runcmd: [touch /a]"}},
		{name: "written script", input: "#cloud-config\nruncmd: [bash /j.sh]\nwrite_files: [{path: /j.sh, encoding: b64, content: " + encode(withFlags("--max-pods=9")) + "}]", lifted: "{maxPods:9}"},
		{name: "written unit", input: "#cloud-config\nwrite_files: [{path: /j.service, content: ExecStart=" + call + "}]", codes: "bootstrap-hidden", quoted: "/j.service", kept: []string{"j.service"}},
		{name: "bootcmd", input: "#cloud-config\nbootcmd: [" + call + "]", codes: "bootstrap-hidden", kept: []string{"bootcmd"}},
		{name: "not YAML", input: "#cloud-config\nruncmd: [", codes: "unreadable", kept: []string{"runcmd"}},
	})
}

func TestBottlerocket(t *testing.T) {
	run(t, bootstrap.Bottlerocket, []parseCase{
		{
			name: "lifted and kept",
			input: "[settings.kubernetes]\napi-server = 'e'\nmax-pods = 29\nimage-gc-high-threshold-percent = '80'\nregistry-qps = 5\nnode-labels = {a = 'b'}\n" +
				"node-taints = {k = ['v:NoSchedule', ':NoExecute'], old = 'v:NoSchedule'}\n[settings.kernel]\nlockdown = 'integrity'\n",
			lifted: "a=b k=v:NoSchedule k:NoExecute old=v:NoSchedule {maxPods:29,imageGCHighThresholdPercent:80}",
			kept:   []string{"lockdown = 'integrity'", "registry-qps = 5"}, gone: []string{"api-server", "node-"},
		},
		{name: "untouched text keeps its comments", input: "# why\n[settings.kernel]\na = 1\n", kept: []string{"# why\n[settings.kernel]\na = 1\n"}},
		{name: "dotted keys", input: "settings.kubernetes.max-pods = 9", lifted: "{maxPods:9}"},
		{name: "not TOML", input: "[settings.kubernetes]\nmax-pods = = 1", codes: "unreadable", quoted: "(line 2)"},
	})
}

func TestWindows(t *testing.T) {
	const join = "& $Join -EKSClusterName prod "
	run(t, bootstrap.Windows, []parseCase{
		{
			name: "variables and continued lines",
			input: powerShell("New-Item C:\\a # it's here", "$Team = 'web'", join+"`", ` -KubeletExtraArgs "--node-labels=team=$team --register-with-taints=os=windows:NoSchedule" 3>&1 4>&1`,
				"$LastError = if ($?) { 0 } else { 1 }", "& cfn-signal.exe --exit-code=$LastError"),
			lifted: "team=web os=windows:NoSchedule", kept: []string{"New-Item C:\\a"}, gone: []string{"powershell>", "-EKSClusterName", "LastError"},
		},
		{name: "no tags", input: "New-Item C:\\a", ami: bootstrap.Windows, kept: []string{"New-Item"}},
		{name: "command after", input: powerShell(join, "Restart-Service kubelet"), codes: "after-bootstrap", quoted: "(line 4)", kept: []string{"Restart-Service"}},
		{name: "message after", input: powerShell(join, "Write-Host done"), kept: []string{"Write-Host"}},
		{name: "exit", input: powerShell("exit 0"), codes: "after-bootstrap", kept: []string{"exit"}},
		{name: "in a block", input: powerShell("try {", join, "} catch {}"), codes: "bootstrap-hidden", kept: []string{"try"}},
		{name: "computed", input: powerShell("$Z = Get-Zone", join+`-KubeletExtraArgs "--node-labels=z=$Z"`), codes: "computed-at-boot", quoted: "Get-Zone", kept: []string{"$Z"}},
		{name: "flag", input: powerShell(join + "-KubeletExtraArgs '--event-qps=0'"), codes: "kubelet-flag", kept: []string{"$Join"}},
		{name: "parameter", input: powerShell(join + "-ExcludedSnatCIDRs 10.0.0.0/8"), codes: "bootstrap-option", quoted: "10.0.0.0/8", kept: []string{"$Join"}},
		{name: "batch", input: powerShell(join) + "<script>dir</script>", codes: "setting-dropped", quoted: "dir", kept: []string{"$Join"}},
		{name: "open string", input: powerShell("echo 'a"), codes: "unreadable", quoted: "line 3"},
	})
}

func TestLookingUpTheGroupIsReportedInAnyPosition(t *testing.T) {
	for _, lookup := range []string{
		"aws autoscaling describe-auto-scaling-instances --instance-ids $ID",
		"aws ec2 describe-tags --filters Name=key,Values=aws:autoscaling:groupName",
	} {
		for _, form := range []string{"%s >/group", "G=$(%s)", "G=`%s`", `export G="$(%s | head -1)"`, "f() { local G=$(%s); }"} {
			line := fmt.Sprintf(form, lookup)
			for _, script := range []string{shell(line), shell(line, call), shell(call, line)} {
				if codes, _ := findings(bootstrap.Parse([]byte(script), "")); !strings.Contains(codes, "needs-group") {
					t.Errorf("raised %q for:\n%s", codes, script)
				}
			}
		}
	}
}
