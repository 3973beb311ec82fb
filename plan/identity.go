package plan

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	appsv1 "k8s.io/api/apps/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// newestKarpenter is the release whose code and CRDs this program is built with.
const newestKarpenter = "1.14"

var releaseForm = regexp.MustCompile(`^v?(\d+\.\d+(?:\.\d+)?)(?:[-+].*)?$`)

// identifyCluster falls back on the groups when the cluster was not described.
func (b *builder) identifyCluster() {
	id := &b.plan.Cluster
	if cluster := b.snapshot.AWS.Cluster; cluster != nil {
		id.Name, id.ARN, id.Version = aws.ToString(cluster.Name), aws.ToString(cluster.Arn), aws.ToString(cluster.Version)
	}
	arns := []string{id.ARN}
	for _, g := range b.groups {
		id.Name = cmp.Or(id.Name, g.ClusterName)
		if g.Nodegroup != nil {
			arns = append(arns, aws.ToString(g.Nodegroup.NodegroupArn))
		} else if g.ASG != nil {
			arns = append(arns, aws.ToString(g.ASG.AutoScalingGroupARN))
		}
	}
	for _, text := range arns {
		parsed, err := arn.Parse(text)
		if err != nil {
			continue
		}
		id.Account, id.Region = parsed.AccountID, parsed.Region
		if id.ARN == "" && id.Name != "" {
			parsed.Service, parsed.Resource = "eks", "cluster/"+id.Name
			id.ARN = parsed.String()
		}
		return
	}
}

func (b *builder) findAutoscaler() {
	k := &b.snapshot.Kubernetes
	ca, err := autoscaler.Find(k.Deployments, k.ConfigMaps)
	if refusal, ok := errors.AsType[*autoscaler.Refusal](err); ok {
		b.report(finding.New(refusal.Code, refusal.Subject, "%s", refusal.Message))
		return
	}
	if ca == nil {
		b.report(finding.New("autoscaler-not-found", finding.ClusterSubject,
			"The input has no Cluster Autoscaler Deployment. The pools assume its default settings, and cutover stops nothing."))
		return
	}
	b.autoscaler = ca
	b.plan.Autoscaler = &Autoscaler{
		Deployment: workload.Ref{Kind: workload.Deployment, Namespace: ca.Namespace, Name: ca.Name},
		Container:  ca.Container, Replicas: ca.Replicas, Flags: append([]string{}, ca.Flags...), Ledger: ca.Ledger,
	}
	b.reportLedger(ca.Subject(), ca.Ledger)
}

// FindKarpenter returns the Deployment of Karpenter's controller, or nil, and
// its release, such as "1.8.2", where the image or a label shows it.
func FindKarpenter(deployments []*appsv1.Deployment) (controller *appsv1.Deployment, version string) {
	for _, deployment := range deployments {
		labels := deployment.Spec.Template.Labels
		labelled := slices.Contains([]string{labels["app.kubernetes.io/name"], deployment.Labels["app.kubernetes.io/name"]}, "karpenter")
		for _, container := range deployment.Spec.Template.Spec.Containers {
			image, _, _ := strings.Cut(container.Image, "@")
			name, tag, _ := strings.Cut(path.Base(image), ":")
			official := name == "karpenter" || name == "karpenter-controller" || name == "controller" && path.Base(path.Dir(image)) == "karpenter"
			if official || labelled && container.Name == "controller" {
				return deployment, cmp.Or(release(tag), release(deployment.Labels["app.kubernetes.io/version"]), release(labels["app.kubernetes.io/version"]))
			}
		}
		if labelled && controller == nil {
			controller, version = deployment, release(deployment.Labels["app.kubernetes.io/version"])
		}
	}
	return controller, version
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
	if strings.HasPrefix(detected, "0.") {
		b.report(finding.New("karpenter-too-old", subject, "Karpenter %s does not serve the v1 APIs that the plan's manifests use.", detected))
		detected = ""
	} else if deployment != nil && detected == "" && configured == "" {
		b.report(finding.New("karpenter-version-unconfirmed", subject,
			"Neither its image nor its labels show its release, so the manifests are written for %s.", newestKarpenter))
	} else if detected != "" && configured != "" && minor(detected) != minor(configured) {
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
