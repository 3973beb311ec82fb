package userdata

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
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
	var extra map[string]any
	if _, err := unmarshalYAML(files[eksctlExtra], &extra); err != nil {
		r.unreadable(at, fmt.Errorf("it is not valid JSON: %w", err))
	}
	r.fillEksctlDefaults(extra, at)
	r.liftConfig(extra, at)
	for _, key := range slices.Sorted(maps.Keys(extra)) {
		at := at.with(key + ": " + flagValue(extra[key]))
		switch key {
		case "cgroupDriver", "kubeReservedCgroup", "systemReservedCgroup", "providerID":
			// eksctl merged these after bootstrap.sh, which overwrites them.
			if flagValue(extra[key]) != map[string]string{"cgroupDriver": "systemd", "kubeReservedCgroup": "/runtime", "systemReservedCgroup": "/system"}[key] {
				r.lost(at, "user-data-kubelet-flag", "Karpenter has no field for this kubelet setting, and bootstrap.sh overwrites it")
			}
			delete(extra, key)
		default:
			r.kept(at)
		}
	}
	merge := mergeCommand(extra)
	if merge == "" && len(extra) > 0 {
		r.invalid(at, "its settings cannot be written as JSON")
	}
	env := r.eksctlVariables()
	call := bootstrapPath + " " + shellQuote(env["CLUSTER_NAME"])
	for _, option := range [][2]string{
		{"--dns-cluster-ip", "CLUSTER_DNS"}, {"--kubelet-extra-args", "KUBELET_EXTRA_ARGS"},
		{"--container-runtime", "CONTAINER_RUNTIME"}, {"--enable-local-outpost", "ENABLE_LOCAL_OUTPOST"},
	} {
		call += " " + option[0] + " " + shellQuote(env[option[1]])
	}
	return "#!/bin/bash\n" + merge + call + "\n"
}

// fillEksctlDefaults completes maps that eksctl merged into the AMI's defaults,
// because the flags that Karpenter passes replace them whole.
func (r *reader) fillEksctlDefaults(extra map[string]any, at source) {
	for _, fallback := range [][3]string{
		{"evictionHard", "memory.available", "100Mi"}, {"evictionHard", "nodefs.available", "10%"},
		{"evictionHard", "nodefs.inodesFree", "5%"}, {"kubeReserved", "ephemeral-storage", "1Gi"},
	} {
		if entries := child(extra, fallback[0]); len(entries) > 0 && entries[fallback[1]] == nil {
			entries[fallback[1]] = fallback[2]
		}
	}
	if reserved := child(extra, "kubeReserved"); len(reserved) > 0 && (reserved["cpu"] == nil || reserved["memory"] == nil) {
		r.lost(at.with("kubeReserved: "+flagValue(reserved)), "user-data-computed-at-boot", "the CPU or memory that kubeReserved leaves out was computed at boot, and would no longer be reserved")
	}
}
