package userdata

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/shell"
)

// flag is one kubelet flag.
type flag struct {
	name, value string
	// text is the flag as it was written.
	text string
}

// splitFlags reads a kubelet command line as systemd would split it.
func splitFlags(line string) []flag {
	var words []string
	var open rune
	for _, word := range strings.FieldsFunc(line, func(c rune) bool {
		switch {
		case c == open:
			open = 0
		case open == 0 && (c == '"' || c == '\''):
			open = c
		}
		return open == 0 && (c == ' ' || c == '\t' || c == '\n')
	}) {
		if word != `\` {
			words = append(words, word)
		}
	}
	unquote := strings.NewReplacer(`"`, "", "'", "").Replace
	var flags []flag
	for i := 0; i < len(words); i++ {
		f := flag{text: words[i]}
		if word := unquote(words[i]); strings.HasPrefix(word, "-") {
			var hasValue bool
			f.name, f.value, hasValue = strings.Cut(strings.TrimLeft(word, "-"), "=")
			f.name = strings.ReplaceAll(f.name, "_", "-")
			switch {
			case hasValue:
			case i+1 < len(words) && !strings.HasPrefix(unquote(words[i+1]), "-"):
				i++
				f.value, f.text = unquote(words[i]), f.text+" "+words[i]
			default:
				f.value = "true"
			}
		}
		flags = append(flags, f)
	}
	return flags
}

// liftFlags takes the flags that Karpenter has fields for, and returns the others.
func (r *reader) liftFlags(line string, at source) (others []flag) {
	for _, f := range splitFlags(line) {
		known := slices.IndexFunc(fields, func(candidate field) bool { return candidate.flag == f.name })
		switch {
		case f.name == "node-labels":
			for _, label := range splitList(f.value) {
				key, value, _ := strings.Cut(label, "=")
				r.addLabel(key, value, at.with("--node-labels="+label))
			}
		case f.name == "register-with-taints":
			// Labels add up, but of two lists of taints the kubelet keeps the last.
			r.flags.taints = []Taint{}
			for _, taint := range splitList(f.value) {
				r.addTaint(&r.flags, taint, at.with("--register-with-taints="+taint))
			}
		case known >= 0:
			r.set(&r.flags, fields[known], f.value, at.with(f.text))
		case isComputed(f.text):
			r.lost(at.with(f.text), "user-data-computed-at-boot", "this kubelet argument is computed at boot")
		default:
			others = append(others, f)
		}
	}
	return others
}

// fileSetting is where the kubelet's configuration file holds what a flag sets.
type fileSetting struct {
	key   string
	parse func(string) (any, error)
}

func asText(value string) (any, error)   { return value, nil }
func asList(value string) (any, error)   { return splitList(value), nil }
func asNumber(value string) (any, error) { return strconv.ParseInt(value, 10, 64) }
func asSwitch(value string) (any, error) { return strconv.ParseBool(value) }

func asMap(parse func(string) (any, error)) func(string) (any, error) {
	return func(value string) (any, error) {
		entries := map[string]any{}
		for _, pair := range splitList(value) {
			key, text, _ := strings.Cut(pair, "=")
			parsed, err := parse(text)
			if err != nil {
				return nil, err
			}
			entries[key] = parsed
		}
		return entries, nil
	}
}

// fileSettings leaves out whatever bootstrap.sh writes to the file itself.
var fileSettings = map[string]fileSetting{
	"allowed-unsafe-sysctls":              {"allowedUnsafeSysctls", asList},
	"cluster-domain":                      {"clusterDomain", asText},
	"container-log-max-files":             {"containerLogMaxFiles", asNumber},
	"container-log-max-size":              {"containerLogMaxSize", asText},
	"cpu-cfs-quota-period":                {"cpuCFSQuotaPeriod", asText},
	"cpu-manager-policy":                  {"cpuManagerPolicy", asText},
	"cpu-manager-policy-options":          {"cpuManagerPolicyOptions", asMap(asText)},
	"cpu-manager-reconcile-period":        {"cpuManagerReconcilePeriod", asText},
	"enforce-node-allocatable":            {"enforceNodeAllocatable", asList},
	"event-burst":                         {"eventBurst", asNumber},
	"event-qps":                           {"eventRecordQPS", asNumber},
	"eviction-minimum-reclaim":            {"evictionMinimumReclaim", asMap(asText)},
	"eviction-pressure-transition-period": {"evictionPressureTransitionPeriod", asText},
	"fail-swap-on":                        {"failSwapOn", asSwitch},
	"feature-gates":                       {"featureGates", asMap(asSwitch)},
	"kube-api-burst":                      {"kubeAPIBurst", asNumber},
	"kube-api-qps":                        {"kubeAPIQPS", asNumber},
	"minimum-image-ttl-duration":          {"imageMinimumGCAge", asText},
	"node-status-update-frequency":        {"nodeStatusUpdateFrequency", asText},
	"pod-max-pids":                        {"podPidsLimit", asNumber},
	"protect-kernel-defaults":             {"protectKernelDefaults", asSwitch},
	"read-only-port":                      {"readOnlyPort", asNumber},
	"registry-burst":                      {"registryBurst", asNumber},
	"registry-qps":                        {"registryPullQPS", asNumber},
	"runtime-request-timeout":             {"runtimeRequestTimeout", asText},
	"serialize-image-pulls":               {"serializeImagePulls", asSwitch},
	"streaming-connection-idle-timeout":   {"streamingConnectionIdleTimeout", asText},
	"tls-cipher-suites":                   {"tlsCipherSuites", asList},
	"tls-min-version":                     {"tlsMinVersion", asText},
	"topology-manager-policy":             {"topologyManagerPolicy", asText},
	"topology-manager-scope":              {"topologyManagerScope", asText},
}

// flagsAsConfig turns AL2 kubelet flags into settings of the configuration
// file, since Karpenter's call of bootstrap.sh takes no flags from the user.
func (r *reader) flagsAsConfig(flags []flag, at source) map[string]any {
	config := map[string]any{}
	for _, f := range flags {
		at := at.with(f.text)
		setting, ok := fileSettings[f.name]
		switch {
		case ok:
			value, err := setting.parse(f.value)
			if err != nil {
				r.invalid(at, "the kubelet does not take this value")
				continue
			}
			config[setting.key] = value
			r.record(at, Entry{Fate: "converted", Target: "EC2NodeClass.userData", Result: setting.key + " in kubelet-config.json"})
		case f.name == "cloud-provider" && f.value == "external", f.name == "v" && f.value == "2":
			r.replaced(at)
		case f.name == "v":
			r.approximated(at, "user-data-approximated", "the kubelet will log at the AMI's level, 2")
		default:
			r.noField(at)
		}
	}
	return config
}

func (r *reader) noField(at source) {
	r.lost(at, "user-data-kubelet-flag", "Karpenter has no field for this kubelet setting, and no way to pass it on %s", r.Family)
}

// mergeCommand returns a command that merges settings into the kubelet's file on AL2.
func mergeCommand(config map[string]any) string {
	settings, err := json.Marshal(config)
	if err != nil || len(config) == 0 {
		return ""
	}
	const file = "/etc/kubernetes/kubelet/kubelet-config.json"
	return fmt.Sprintf("jq %s %s > %[2]s.new && mv %[2]s.new %[2]s\n", shell.Quote(". * "+string(settings)), file)
}
