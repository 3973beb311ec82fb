package userdata

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Kubelet holds the settings that an EC2NodeClass has fields for, by field name.
type Kubelet struct {
	ClusterDNS  []string
	CPUCFSQuota *bool
	Numbers     map[string]int32
	Maps        map[string]map[string]string
}

// Empty reports whether nothing is set.
func (k Kubelet) Empty() bool {
	return k.ClusterDNS == nil && k.CPUCFSQuota == nil && len(k.Numbers) == 0 && len(k.Maps) == 0
}

// layer is one of the two places that the kubelet takes settings from.
type layer struct {
	Kubelet
	taints []Taint
}

// field is a kubelet setting that Karpenter has a field for.
type field struct {
	name, flag, bottlerocket string
	// keys are those that the field accepts, if it is a map.
	keys []string
}

var (
	resources = []string{"cpu", "memory", "ephemeral-storage", "pid"}
	signals   = []string{"memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree", "pid.available"}

	maxPods    = field{"maxPods", "max-pods", "max-pods", nil}
	clusterDNS = field{"clusterDNS", "cluster-dns", "cluster-dns-ip", nil}
	fields     = []field{
		maxPods, clusterDNS,
		{"podsPerCore", "pods-per-core", "", nil},
		{"cpuCFSQuota", "cpu-cfs-quota", "cpu-cfs-quota-enforced", nil},
		{"evictionMaxPodGracePeriod", "eviction-max-pod-grace-period", "eviction-max-pod-grace-period", nil},
		{"imageGCHighThresholdPercent", "image-gc-high-threshold", "image-gc-high-threshold-percent", nil},
		{"imageGCLowThresholdPercent", "image-gc-low-threshold", "image-gc-low-threshold-percent", nil},
		{"systemReserved", "system-reserved", "system-reserved", resources},
		{"kubeReserved", "kube-reserved", "kube-reserved", resources},
		{"evictionHard", "eviction-hard", "eviction-hard", signals},
		{"evictionSoft", "eviction-soft", "eviction-soft", signals},
		{"evictionSoftGracePeriod", "eviction-soft-grace-period", "eviction-soft-grace-period", signals},
	}

	quantity = regexp.MustCompile(`^(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE]\d{1,2})?$`)
	percent  = regexp.MustCompile(`^(100|\d{1,2})(\.\d+)?%$`)
)

// set stores a value, given as a flag would give it.
func (r *reader) set(l *layer, f field, value string, at source) {
	if isComputed(value) {
		if f.name == maxPods.name {
			r.lost(at, "user-data-max-pods-computed", "max pods is computed at boot, and Karpenter must know it before")
		} else {
			r.lost(at, "user-data-computed-at-boot", "%s is computed at boot, and Karpenter must know it before", f.name)
		}
		return
	}
	if err := l.set(f, value); err != nil {
		r.invalid(at, "%s", err)
		return
	}
	r.converted(at, "EC2NodeClass.kubelet."+f.name)
}

func (l *layer) set(f field, value string) error {
	switch {
	case f.keys != nil:
		return l.setMap(f, value)
	case f.name == clusterDNS.name:
		addresses := splitList(value)
		for _, address := range addresses {
			if _, err := netip.ParseAddr(address); err != nil {
				return fmt.Errorf("%q is not an IP address", address)
			}
		}
		l.ClusterDNS = addresses
	case f.name == "cpuCFSQuota":
		on, err := strconv.ParseBool(value)
		if err != nil {
			return fmt.Errorf("%s must be true or false", f.name)
		}
		l.CPUCFSQuota = &on
	default:
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil || n < 0 && f.name != "evictionMaxPodGracePeriod" || n > 100 && strings.HasSuffix(f.name, "Percent") {
			return fmt.Errorf("%s is not a whole number in its range", f.name)
		}
		put(&l.Numbers, f.name, int32(n))
	}
	return nil
}

func (l *layer) setMap(f field, value string) error {
	entries := map[string]string{}
	maps.Copy(entries, l.Maps[f.name])
	for _, pair := range splitList(value) {
		key, amount, _ := strings.Cut(strings.Replace(pair, "<", "=", 1), "=")
		key, amount = strings.TrimSpace(key), strings.TrimSpace(amount)
		if !slices.Contains(f.keys, key) {
			return fmt.Errorf("Karpenter's %s does not take %q", f.name, key) //nolint:staticcheck // A proper noun.
		}
		valid := quantity.MatchString(amount) || strings.HasPrefix(f.name, "eviction") && percent.MatchString(amount)
		if f.name == "evictionSoftGracePeriod" {
			_, err := time.ParseDuration(amount)
			valid = err == nil
		}
		if !valid {
			return fmt.Errorf("%q is not a valid amount of %s in %s", amount, key, f.name)
		}
		entries[key] = amount
	}
	if len(entries) == 0 {
		return fmt.Errorf("Karpenter cannot pass on an empty %s", f.name) //nolint:staticcheck // A proper noun.
	}
	put(&l.Maps, f.name, entries)
	return nil
}

// flagValue writes a value from YAML, JSON or TOML as a flag would give it.
func flagValue(value any) string {
	var items []string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			items = append(items, flagValue(item))
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			items = append(items, key+"="+flagValue(value[key]))
		}
	case nil:
	default:
		return fmt.Sprint(value)
	}
	return strings.Join(items, ",")
}

// liftConfig takes what Karpenter has fields for out of a KubeletConfiguration.
func (r *reader) liftConfig(config map[string]any, at source) {
	for _, f := range fields {
		if value := flagValue(config[f.name]); value != "" {
			r.set(&r.file, f, value, at.with(f.name+": "+value))
		}
		delete(config, f.name)
	}
	if taints, ok := config["registerWithTaints"].([]any); ok {
		r.file.taints = nil
		for _, item := range taints {
			taint, _ := item.(map[string]any)
			text := flagValue(taint["key"]) + "=" + flagValue(taint["value"]) + ":" + flagValue(taint["effect"])
			r.addTaint(&r.file, text, at.with("registerWithTaints: "+text))
		}
	}
	delete(config, "registerWithTaints")
}

// settle lays the flags over the file.
func (r *reader) settle() {
	r.Kubelet, r.Taints = r.file.Kubelet, r.file.taints
	if r.flags.taints != nil {
		r.Taints = r.flags.taints
	}
	if r.flags.ClusterDNS != nil {
		r.Kubelet.ClusterDNS = r.flags.ClusterDNS
	}
	if r.flags.CPUCFSQuota != nil {
		r.Kubelet.CPUCFSQuota = r.flags.CPUCFSQuota
	}
	for name, n := range r.flags.Numbers {
		put(&r.Kubelet.Numbers, name, n)
	}
	for name, entries := range r.flags.Maps {
		put(&r.Kubelet.Maps, name, entries)
	}
	if dns := r.Kubelet.ClusterDNS; len(dns) > 1 && r.Family != AL2023 {
		r.lost(source{text: strings.Join(dns, ",")}, "user-data-setting-dropped",
			"on %s Karpenter passes on only the first cluster DNS address", r.Family)
	}
	if r.Family == AL2023 {
		for _, name := range []string{"evictionHard", "kubeReserved"} {
			entries := r.flags.Maps[name]
			if entries != nil && slices.ContainsFunc(defaultKeys[name], func(key string) bool { return entries[key] == "" }) {
				r.approximated(source{}, "user-data-approximated",
					"a flag replaced all of the AMI's %s; under Karpenter the AMI's defaults fill in the keys that it leaves out", name)
			}
		}
	}
}

// defaultKeys are the keys that Amazon Linux sets by itself.
var defaultKeys = map[string][]string{
	"evictionHard": {"memory.available", "nodefs.available", "nodefs.inodesFree"},
	"kubeReserved": {"cpu", "memory", "ephemeral-storage"},
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func splitList(list string) []string {
	var items []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
