package userdata

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/shell"
)

// eksctl writes a node's settings to files, and scripts of its own that read them.
const (
	eksctlEnvFile = "/etc/eksctl/kubelet.env"
	eksctlExtra   = "/etc/eksctl/kubelet-extra.json"
	eksctlScripts = "/var/lib/cloud/scripts/eksctl"
	eksctlHelper  = "bootstrap.helper.sh"
)

func (r *reader) isEksctlFile(name string) bool {
	return r.eksctlEnv != nil && (name == eksctlEnvFile || name == eksctlExtra || path.Dir(name) == eksctlScripts)
}

func (r *reader) readEksctlEnv(files map[string]string) {
	for line := range strings.Lines(files[eksctlEnvFile]) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			put(&r.eksctlEnv, name, strings.Trim(value, `"'`))
		}
	}
}

// eksctlVariables returns what eksctl's helper script leaves set.
func (r *reader) eksctlVariables() map[string]string {
	env := maps.Clone(r.eksctlEnv)
	env["INSTANCE_ID"], env["INSTANCE_LIFECYCLE"] = computed("$(get_metadata instance-id)"), computed("$(get_metadata instance-life-cycle)")
	env["NODE_LABELS"] += ",node-lifecycle=" + env["INSTANCE_LIFECYCLE"] + ",alpha.eksctl.io/instance-id=" + env["INSTANCE_ID"]
	args := "--node-labels=" + env["NODE_LABELS"]
	if env["NODE_TAINTS"] != "" {
		args += " --register-with-taints=" + env["NODE_TAINTS"]
	}
	if env["MAX_PODS"] != "" {
		args += " --max-pods=" + env["MAX_PODS"]
	}
	env["KUBELET_EXTRA_ARGS"] = args
	return env
}

// sourceEksctl follows a script that reads in eksctl's variables.
func (s *script) sourceEksctl(file string) bool {
	env := s.eksctlEnv
	switch {
	case env != nil && file == eksctlScripts+"/"+eksctlHelper:
		env = s.eksctlVariables()
	case env == nil || file != eksctlEnvFile:
		return false
	}
	for name, value := range env {
		put(&s.values, name, []string{value})
	}
	return true
}

// eksctlScript returns a plain script that does what eksctl's would.
func (r *reader) eksctlScript(files map[string]string, at source) string {
	merge := r.readEksctlExtra(files[eksctlExtra], at)
	env := r.eksctlVariables()
	call := bootstrapPath + " " + shell.Quote(env["CLUSTER_NAME"])
	for _, option := range [][2]string{
		{"--dns-cluster-ip", "CLUSTER_DNS"}, {"--kubelet-extra-args", "KUBELET_EXTRA_ARGS"},
		{"--container-runtime", "CONTAINER_RUNTIME"}, {"--enable-local-outpost", "ENABLE_LOCAL_OUTPOST"},
	} {
		call += " " + option[0] + " " + shell.Quote(env[option[1]])
	}
	return "#!/bin/bash\n" + merge + call + "\n"
}

// overwritten holds the kubelet settings that bootstrap.sh overwrites, and with what, where that is the same on every node.
var overwritten = map[string]string{
	"cgroupDriver": "systemd", "kubeReservedCgroup": "/runtime", "systemReservedCgroup": "/system", "providerID": "",
}

// readEksctlExtra lifts eksctl's kubeletExtraConfig, and returns a command that applies the rest.
func (r *reader) readEksctlExtra(text string, at source) string {
	var extra map[string]any
	if _, err := unmarshalYAML(text, &extra); err != nil {
		r.unreadable(at, fmt.Errorf("it is not valid JSON: %w", err))
	}
	r.fillEksctlDefaults(extra, at)
	r.liftConfig(extra, at)
	for _, key := range slices.Sorted(maps.Keys(extra)) {
		at := at.with(key + ": " + flagValue(extra[key]))
		with, isOverwritten := overwritten[key]
		if !isOverwritten {
			r.kept(at)
			continue
		}
		// eksctl merged these after bootstrap.sh, and the command runs before it.
		if flagValue(extra[key]) != with {
			r.lost(at, "user-data-kubelet-flag", "Karpenter has no field for this kubelet setting, and bootstrap.sh overwrites it")
		}
		delete(extra, key)
	}
	merge := mergeCommand(extra)
	if merge == "" && len(extra) > 0 {
		r.invalid(at, "its settings cannot be written as JSON")
	}
	return merge
}

// fillEksctlDefaults completes maps that eksctl merged into the AMI's defaults,
// because the flags that Karpenter passes replace them whole.
func (r *reader) fillEksctlDefaults(extra map[string]any, at source) {
	for _, fallback := range []struct{ setting, key, amount string }{
		{"evictionHard", "memory.available", "100Mi"}, {"evictionHard", "nodefs.available", "10%"},
		{"evictionHard", "nodefs.inodesFree", "5%"}, {"kubeReserved", "ephemeral-storage", "1Gi"},
	} {
		if entries := child(extra, fallback.setting); len(entries) > 0 && entries[fallback.key] == nil {
			entries[fallback.key] = fallback.amount
		}
	}
	if reserved := child(extra, "kubeReserved"); len(reserved) > 0 && (reserved["cpu"] == nil || reserved["memory"] == nil) {
		r.lost(at.with("kubeReserved: "+flagValue(reserved)), "user-data-computed-at-boot",
			"the CPU or memory that kubeReserved leaves out was computed at boot, and would no longer be reserved")
	}
}
