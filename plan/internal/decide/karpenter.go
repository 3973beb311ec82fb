package decide

import (
	"cmp"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodepool/likeness"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// NewestKarpenter is the release whose code and CRDs this program is built with.
const NewestKarpenter = "1.14"

var releaseForm = regexp.MustCompile(`^v?(\d+\.\d+(?:\.\d+)?)(?:[-+].*)?$`)

// FindKarpenter returns the Deployment of Karpenter's controller, or nil, and
// its release, such as "1.8.2", where the image or a label shows it.
func FindKarpenter(deployments []*appsv1.Deployment) (controller *appsv1.Deployment, version string) {
	const nameLabel, versionLabel = "app.kubernetes.io/name", "app.kubernetes.io/version"
	for _, deployment := range deployments {
		podLabels := deployment.Spec.Template.Labels
		labelled := podLabels[nameLabel] == "karpenter" || deployment.Labels[nameLabel] == "karpenter"
		for _, container := range deployment.Spec.Template.Spec.Containers {
			if tag, official := karpenterImage(container.Image); official || labelled && container.Name == "controller" {
				return deployment, cmp.Or(release(tag), release(deployment.Labels[versionLabel]), release(podLabels[versionLabel]))
			}
		}
		if labelled && controller == nil {
			controller, version = deployment, release(deployment.Labels[versionLabel])
		}
	}
	return controller, version
}

// karpenterImage returns an image's tag, and whether it has one of the names that Karpenter's goes by.
func karpenterImage(image string) (tag string, official bool) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ := strings.Cut(path.Base(image), ":")
	return tag, name == "karpenter" || name == "karpenter-controller" || name == "controller" && path.Base(path.Dir(image)) == "karpenter"
}

func release(text string) string {
	if match := releaseForm.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// chooseRelease returns the release to write manifests for, given the installed one and the config's.
func chooseRelease(controller *workload.Workload, detected, configured string) (string, []finding.Finding) {
	var findings []finding.Finding
	switch {
	case controller == nil:
		findings = append(findings, finding.New("karpenter-not-found", finding.ClusterSubject,
			"The input has no Karpenter controller. The manifests are written for %s, which must be running before coexist.", cmp.Or(configured, NewestKarpenter)))
	case strings.HasPrefix(detected, "0."):
		findings = append(findings, finding.New("karpenter-too-old", controller.Ref.String(),
			"Karpenter %s does not serve the v1 APIs that the plan's manifests use.", detected))
		detected = ""
	case detected == "" && configured == "":
		findings = append(findings, finding.New("karpenter-version-unconfirmed", controller.Ref.String(),
			"Neither its image nor its labels show its release, so the manifests are written for %s.", NewestKarpenter))
	case detected != "" && configured != "" && minor(detected) != minor(configured):
		findings = append(findings, finding.New("karpenter-version-unconfirmed", controller.Ref.String(),
			"It runs %s, but the manifests are written for %s as the config asks.", detected, configured))
	}
	return cmp.Or(configured, detected, NewestKarpenter), findings
}

func minor(version string) string { return strings.Join(strings.Split(version, ".")[:2], ".") }

// switchFlag matches the controller's flags that take no value from the next word.
var switchFlag = regexp.MustCompile(`^(enable-|disable-|ignore-|isolated-vpc$|eks-control-plane$)`)

// KarpenterSettings returns what the controller is started with, by the names of its variables. As in
// Karpenter, a flag beats the environment, the last of a name counts, and the flags end at a word that is none.
func KarpenterSettings(controller *appsv1.Deployment) map[string]string {
	containers := lo.FromPtr(controller).Spec.Template.Spec.Containers
	container := lo.FindOrElse(containers, lo.FirstOrEmpty(containers), func(c corev1.Container) bool {
		_, official := karpenterImage(c.Image)
		return official || c.Name == "controller"
	})
	settings, references := map[string]string{}, []string{}
	for _, variable := range container.Env {
		settings[variable.Name] = variable.Value
		references = append([]string{"$(" + variable.Name + ")", variable.Value}, references...)
	}
	words := append(lo.Drop(container.Command, 1), container.Args...)
	for ; len(words) > 0 && strings.HasPrefix(words[0], "-") && words[0] != "--"; words = words[1:] {
		name, value, joined := strings.Cut(strings.TrimLeft(words[0], "-"), "=")
		if !joined && switchFlag.MatchString(name) {
			value = "true"
		} else if !joined && len(words) > 1 {
			value, words = words[1], words[1:]
		}
		settings[strings.ToUpper(strings.ReplaceAll(name, "-", "_"))] = strings.NewReplacer(references...).Replace(value)
	}
	return settings
}

// expectations are what the controller assumes of a node. A setting that it would refuse is left at its default.
func expectations(settings map[string]string) (k likeness.Karpenter) {
	if count, _ := strconv.Atoi(settings["RESERVED_ENIS"]); count > 0 && count < 100 {
		k.ReservedENIs = count
	}
	if share, _ := strconv.ParseFloat(settings["VM_MEMORY_OVERHEAD_PERCENT"], 64); share > 0 && share < 1 {
		k.VMOverhead = share
	}
	return k
}
