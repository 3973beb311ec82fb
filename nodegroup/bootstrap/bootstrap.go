// Package bootstrap reads a node's user data without running it, and splits it
// into what Karpenter has fields for and what must stay as user data.
package bootstrap

import (
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap/internal/secret"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap/internal/userdata"
)

// Family is a way of joining a cluster.
type Family string

// The families. Windows stands for all its releases.
const (
	AL2          Family = userdata.AL2
	AL2023       Family = userdata.AL2023
	Bottlerocket Family = userdata.Bottlerocket
	Windows      Family = userdata.Windows
)

// Result is what user data does to a node.
type Result struct {
	// Family is the one that the user data is written for; empty if it does not say.
	Family Family
	// Bootstraps counts the times that the user data joins a cluster.
	Bootstraps int

	Labels map[string]string
	// LifecycleLabels are the keys of labels that are set at boot to "spot" or "on-demand".
	LifecycleLabels []string
	Taints          []corev1.Taint
	// Kubelet is nil when no setting that Karpenter has a field for is present.
	Kubelet             *awsv1.KubeletConfiguration
	InstanceStorePolicy *awsv1.InstanceStorePolicy

	// UserData is the rest, for an EC2NodeClass. It holds any secrets that the input held.
	UserData string
	// Ledger gives the fate of everything found, with secrets masked.
	Ledger []nodegroup.Entry
}

// Parse reads user data, which may be in base64 or gzip, for an AMI of the given
// family. With no family, the content decides. What cannot be read or
// translated becomes a ledger entry with a code.
func Parse(data []byte, family Family) Result {
	parsed := userdata.Parse(data, string(family))
	result := Result{
		Family:          Family(parsed.Family),
		Bootstraps:      parsed.Bootstraps,
		Labels:          parsed.Labels,
		LifecycleLabels: parsed.LifecycleLabels,
		Kubelet:         kubeletConfiguration(parsed.Kubelet),
		UserData:        parsed.Rest,
	}
	for _, t := range parsed.Taints {
		result.Taints = append(result.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	if parsed.RAID0 {
		result.InstanceStorePolicy = new(awsv1.InstanceStorePolicyRAID0)
	}
	for _, e := range parsed.Ledger {
		result.Ledger = append(result.Ledger, nodegroup.Entry{
			Setting: e.Setting, Value: e.Value, Fate: nodegroup.Fate(e.Fate),
			Target: e.Target, Result: e.Result, Note: e.Note, Code: e.Code,
		})
	}
	return result
}

// MaskSecrets replaces what looks like a password, token, key or URL credential
// in shell, PowerShell, TOML, YAML or JSON text. It goes by names and well-known
// shapes, so it cannot find every secret.
func MaskSecrets(text string) (masked string, found bool) {
	masked = secret.Mask(text)
	return masked, masked != text
}

func kubeletConfiguration(k userdata.Kubelet) *awsv1.KubeletConfiguration {
	if k.Empty() {
		return nil
	}
	number := func(field string) *int32 {
		if n, ok := k.Numbers[field]; ok {
			return &n
		}
		return nil
	}
	config := &awsv1.KubeletConfiguration{
		ClusterDNS:                  k.ClusterDNS,
		CPUCFSQuota:                 k.CPUCFSQuota,
		MaxPods:                     number("maxPods"),
		PodsPerCore:                 number("podsPerCore"),
		EvictionMaxPodGracePeriod:   number("evictionMaxPodGracePeriod"),
		ImageGCHighThresholdPercent: number("imageGCHighThresholdPercent"),
		ImageGCLowThresholdPercent:  number("imageGCLowThresholdPercent"),
		SystemReserved:              k.Maps["systemReserved"],
		KubeReserved:                k.Maps["kubeReserved"],
		EvictionHard:                k.Maps["evictionHard"],
		EvictionSoft:                k.Maps["evictionSoft"],
	}
	for signal, text := range k.Maps["evictionSoftGracePeriod"] {
		if config.EvictionSoftGracePeriod == nil {
			config.EvictionSoftGracePeriod = map[string]metav1.Duration{}
		}
		period, _ := time.ParseDuration(text) // checked when it was read
		config.EvictionSoftGracePeriod[signal] = metav1.Duration{Duration: period}
	}
	return config
}
