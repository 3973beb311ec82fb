package plan

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// newestKarpenter is the release whose code and CRDs this program is built with.
const newestKarpenter = "1.14"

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

func (b *builder) findKarpenter() {
	deployment, detected := FindKarpenter(b.snapshot.Kubernetes.Deployments)
	configured, subject := release(b.config.KarpenterVersion), finding.ClusterSubject
	if deployment != nil {
		b.controller = b.workloads.Get(workload.Ref{Kind: workload.Deployment, Namespace: deployment.Namespace, Name: deployment.Name})
		subject = b.controller.Ref.String()
	}
	switch {
	case strings.HasPrefix(detected, "0."):
		b.report(finding.New("karpenter-too-old", subject, "Karpenter %s does not serve the v1 APIs that the plan's manifests use.", detected))
		detected = ""
	case deployment != nil && detected == "" && configured == "":
		b.report(finding.New("karpenter-version-unconfirmed", subject,
			"Neither its image nor its labels show its release, so the manifests are written for %s.", newestKarpenter))
	case detected != "" && configured != "" && minor(detected) != minor(configured):
		b.report(finding.New("karpenter-version-unconfirmed", subject,
			"It runs %s, but the manifests are written for %s as the config asks.", detected, configured))
	}
	b.plan.Karpenter = Karpenter{Version: cmp.Or(configured, detected, newestKarpenter), Installed: deployment != nil}
	if deployment == nil {
		b.report(finding.New("karpenter-not-found", subject,
			"The input has no Karpenter controller. The manifests are written for %s, which must be running before coexist.", b.plan.Karpenter.Version))
	}
}

// firstKarpenterFor gives the first Karpenter release that supports each Kubernetes release.
var firstKarpenterFor = map[string]string{"1.31": "1.0.5", "1.32": "1.2", "1.33": "1.5", "1.34": "1.6", "1.35": "1.9", "1.36": "1.13"}

func (b *builder) checkKubernetesSupport() {
	target, kubernetes := b.plan.Karpenter.Version, b.plan.Cluster.Version
	needed := firstKarpenterFor[kubernetes]
	have, err := utilversion.ParseGeneric(target)
	// A release without a patch number stands for its newest patch.
	if needed == "" || err != nil || target == minor(needed) || !have.LessThan(utilversion.MustParseGeneric(needed)) {
		return
	}
	b.report(finding.New("karpenter-older-than-cluster", finding.ClusterSubject,
		"The plan is for Karpenter %s, and Kubernetes %s needs %s or later.", target, kubernetes, needed))
}

func minor(version string) string { return strings.Join(strings.Split(version, ".")[:2], ".") }
