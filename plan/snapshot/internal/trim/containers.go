package trim

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// addOn is software whose settings bear on the plan. Its command line is kept.
type addOn struct {
	// name is found in the image, the container's name, the program or a name label.
	name     string
	settings *regexp.Regexp
}

var (
	clusterAutoscaler = addOn{"cluster-autoscaler", regexp.MustCompile(`^AWS_(DEFAULT_)?REGION$`)}
	cniSettings       = regexp.MustCompile(`^(AWS_VPC_|ENABLE_|DISABLE_|WARM_|MINIMUM_IP_TARGET$|MAX_ENI$|ENI_CONFIG_|POD_SECURITY_GROUP_|NETWORK_POLICY_|CLUSTER_NAME$|VPC_CNI_VERSION$)`)

	addOns = []addOn{
		clusterAutoscaler,
		{"aws-node-termination-handler", regexp.MustCompile(`^(ENABLE_|QUEUE_URL$|CHECK_\w*TAG_BEFORE_DRAINING$|MANAGED_\w*TAG$)`)},
		{"amazon-k8s-cni", cniSettings},
		{"aws-node", cniSettings},
		{"karpenter", regexp.MustCompile(`^(CLUSTER_NAME|INTERRUPTION_QUEUE|RESERVED_ENIS|FEATURE_GATES|VM_MEMORY_OVERHEAD_PERCENT|ISOLATED_VPC|EKS_CONTROL_PLANE|PREFERENCE_POLICY|MIN_VALUES_POLICY|AWS_REGION)$`)},
		{"descheduler", nil},
		{"kured", nil},
	}

	nameLabels     = []string{"app.kubernetes.io/name", "app", "k8s-app", "name"}
	runsAutoscaler = regexp.MustCompile(`--node-group-auto-discovery|(^|[\s/])cluster-autoscaler[\s\\]+--?\w`)
	variable       = regexp.MustCompile(`\$[({]?(\w+)`)
	credential     = regexp.MustCompile(`(?i)secret|passw|token|access_key|credential`)
	credentialFlag = regexp.MustCompile(`(?i)^(--?[\w-]*(?:secret|password|token|webhook-url|hook-url|notify-url|webhook-headers))(=.*)?$`)
)

// omitted stands where the API server insists on a value.
const omitted = "omitted"

func allContainers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

func containers(spec *corev1.PodSpec, labels ...map[string]string) {
	var labelled *addOn
	// Labels speak for a pod only when no container is known by itself; the others are sidecars.
	if !slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return addOnOf(&c) != nil }) {
		for _, set := range labels {
			for _, key := range nameLabels {
				if labelled == nil {
					labelled = addOnNamed(set[key])
				}
			}
		}
	}
	for c := range allContainers(spec) {
		software := addOnOf(c)
		if software == nil {
			software = labelled
		}
		container(c, software)
	}
}

func addOnOf(c *corev1.Container) *addOn {
	names := []string{c.Image, c.Name}
	if len(c.Command) > 0 {
		names = append(names, c.Command[0])
	}
	if known := addOnNamed(names...); known != nil {
		return known
	}
	for _, word := range slices.Concat(c.Command, c.Args) {
		if runsAutoscaler.MatchString(word) {
			return &clusterAutoscaler
		}
	}
	return nil
}

func addOnNamed(names ...string) *addOn {
	for i := range addOns {
		for _, name := range names {
			if strings.Contains(name, addOns[i].name) {
				return &addOns[i]
			}
		}
	}
	return nil
}

func container(c *corev1.Container, software *addOn) {
	if software == nil {
		c.Command, c.Args = nil, nil
	}
	maskCredentials(c.Command)
	maskCredentials(c.Args)
	environment(c, software)
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe} {
		if probe == nil {
			continue
		}
		if probe.Exec != nil {
			probe.Exec.Command = []string{omitted}
		}
		dropHeaders(probe.HTTPGet)
	}
	if c.Lifecycle != nil {
		for _, hook := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				dropHeaders(hook.HTTPGet)
			}
		}
	}
}

func dropHeaders(request *corev1.HTTPGetAction) {
	if request != nil {
		request.HTTPHeaders = nil
	}
}

func maskCredentials(words []string) {
	for i, word := range words {
		switch match := credentialFlag.FindStringSubmatch(word); {
		case match == nil:
		case match[2] != "":
			words[i] = match[1] + "=" + omitted
		case i+1 < len(words) && !strings.HasPrefix(words[i+1], "-"):
			words[i+1] = omitted
		}
	}
}

// environment keeps every name, but only the values that an add-on's settings or flags need.
func environment(c *corev1.Container, software *addOn) {
	used := map[string]bool{}
	noteUses := func(text string) {
		for _, match := range variable.FindAllStringSubmatch(text, -1) {
			used[match[1]] = true
		}
	}
	for _, word := range slices.Concat(c.Command, c.Args) {
		noteUses(word)
	}
	// Backwards, because a value may refer to earlier ones.
	for i, env := range slices.Backward(c.Env) {
		isSetting := software != nil && software.settings != nil && software.settings.MatchString(env.Name)
		if (isSetting || used[env.Name]) && !credential.MatchString(env.Name) {
			noteUses(env.Value)
		} else {
			c.Env[i].Value = ""
		}
	}
}
