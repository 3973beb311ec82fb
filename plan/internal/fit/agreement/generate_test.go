package agreement_test

import (
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const (
	namespace           = "default"
	zoneA, zoneB, zoneC = "us-east-1a", "us-east-1b", "us-east-1c"
	zoneKey, hostKey    = corev1.LabelTopologyZone, corev1.LabelHostname
	exporterPort        = 9100
)

// emptyGroups returns a cluster whose only nodes are Karpenter's own, so that every other pod needs a launch.
func emptyGroups() (*snapshot.Snapshot, error) {
	c := fixtures.NewCluster("agreement")
	c.AddGroup(fixtures.Group{Name: "system", Nodes: 3, Taints: []corev1.Taint{{Key: "CriticalAddonsOnly", Value: "true", Effect: corev1.TaintEffectNoSchedule}}})
	c.AddKarpenter("system")
	dedicated := func(name string) []corev1.Taint {
		return []corev1.Taint{{Key: "dedicated", Value: name, Effect: corev1.TaintEffectNoSchedule}}
	}
	for _, g := range []fixtures.Group{
		{Name: "general", InstanceTypes: []string{"m6i.xlarge"}},
		{Name: "narrow", InstanceTypes: []string{"m6i.xlarge"}, Zones: []string{zoneA, zoneB}},
		// Pods that fill a node have a pool to themselves, or small ones would keep taking their nodes.
		{Name: "whole", InstanceTypes: []string{"m6i.xlarge"}, Taints: dedicated("whole")},
		{Name: "arm", InstanceTypes: []string{"m7g.large"}, Taints: dedicated("arm")},
		{Name: "gpu", InstanceTypes: []string{"g4dn.xlarge"}, Taints: dedicated("gpu")},
	} {
		g.Max, g.Labels = 60, map[string]string{"team": g.Name}
		c.AddGroup(g)
	}
	exporter := c.AddDaemonSet(fixtures.Workload{Name: "exporter", CPU: "200m", Tolerations: []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}})
	exporter.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: exporterPort, HostPort: exporterPort, Protocol: corev1.ProtocolTCP}}
	// Without a priority it would lose its place to any pod that reached a new node first.
	exporter.Spec.Template.Spec.PriorityClassName = "system-node-critical"
	return c.Snapshot()
}

// draft is a generated workload.
type draft struct {
	*appsv1.Deployment
	pod *corev1.PodSpec
	// trait says what sets it apart.
	trait  string
	claim  *corev1.PersistentVolumeClaim
	volume *corev1.PersistentVolume
}

// trait gives a draft one scheduling rule, a little beyond what the pools offer or a little within it.
type trait struct {
	name  string
	apply func(d *draft, beyond bool)
}

// An m6i.xlarge allocates 3920m of CPU. The DaemonSets' requests, in thousandths, come off that.
const freeCPU = 3920 - 350

var traits = []trait{
	{"cpu", func(d *draft, beyond bool) {
		d.onTeam("whole")
		d.request("cpu", millis(pick(beyond, freeCPU+1, freeCPU)))
	}},
	{"memory", func(d *draft, beyond bool) { d.request("memory", pick(beyond, "15Gi", "1Gi")) }},
	{"ephemeral storage", func(d *draft, beyond bool) { d.request("ephemeral-storage", pick(beyond, "21Gi", "2Gi")) }},
	{"init container or sidecar", func(d *draft, beyond bool) {
		d.onTeam("whole")
		d.request("cpu", "500m")
		helper := corev1.Container{Name: "helper", Image: "helper"}
		helper.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(millis(freeCPU - 400))}
		helper.RestartPolicy = pick(beyond, new(corev1.ContainerRestartPolicyAlways), nil)
		d.pod.InitContainers = []corev1.Container{helper}
	}},
	{"GPUs", func(d *draft, beyond bool) {
		d.onTeam("gpu")
		d.limit("nvidia.com/gpu", pick(beyond, "2", "1"))
	}},
	{"a device plugin's resource", func(d *draft, beyond bool) { d.limit("example.com/fuse", pick(beyond, "1", "0")) }},
	{"a label", func(d *draft, beyond bool) {
		d.pod.NodeSelector = map[string]string{pick(beyond, "squad", "team"): "general"}
	}},
	{"the group's name", func(d *draft, beyond bool) {
		d.pod.NodeSelector = map[string]string{"eks.amazonaws.com/nodegroup": pick(beyond, "gone", "narrow")}
	}},
	{"architecture", func(d *draft, beyond bool) {
		d.onTeam("arm")
		d.require(corev1.LabelArchStable, corev1.NodeSelectorOpIn, pick(beyond, "amd64", "arm64"))
	}},
	{"a comparison", func(d *draft, beyond bool) {
		d.require("karpenter.k8s.aws/instance-cpu", corev1.NodeSelectorOpGt, pick(beyond, "4", "3"))
	}},
	{"two terms", func(d *draft, beyond bool) {
		d.require(corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn, "c5.large")
		required := d.pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: "karpenter.sh/capacity-type", Operator: corev1.NodeSelectorOpIn, Values: []string{pick(beyond, "spot", "on-demand")}},
		}})
	}},
	{"a zone and a pool", func(d *draft, beyond bool) {
		d.onTeam("narrow")
		d.require(zoneKey, corev1.NodeSelectorOpNotIn, zoneA, pick(beyond, zoneB, zoneC))
	}},
	{"a hostname", func(d *draft, beyond bool) {
		d.pod.NodeSelector = pick(beyond, map[string]string{hostKey: "ip-10-9-9-9.ec2.internal"}, nil)
	}},
	{"a toleration", func(d *draft, beyond bool) {
		d.onTeam("arm")
		d.pod.Tolerations[0].Value = pick(beyond, "gpu", "arm")
	}},
	{"a host port", func(d *draft, beyond bool) {
		d.pod.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: exporterPort, Protocol: pick(beyond, corev1.ProtocolTCP, corev1.ProtocolUDP)}}
	}},
	{"a volume's zone", func(d *draft, beyond bool) {
		d.onTeam("narrow")
		d.mount(pick(beyond, zoneC, zoneB))
	}},
	{"minDomains", func(d *draft, beyond bool) {
		d.onTeam("general")
		d.spread(zoneKey, 4).MinDomains = new(pick[int32](beyond, 4, 3))
	}},
	{"a spread over a missing key", func(d *draft, beyond bool) {
		d.spread(pick(beyond, "rack", zoneKey), 2).MatchLabelKeys = []string{"pod-template-hash"}
	}},
	{"a spread that counts a zone out of reach", func(d *draft, beyond bool) {
		d.onTeam("narrow")
		rule := d.spread(zoneKey, 3)
		rule.NodeAffinityPolicy, rule.MaxSkew = new(corev1.NodeInclusionPolicyIgnore), pick[int32](beyond, 1, 2)
	}},
	{"anti-affinity", func(d *draft, beyond bool) {
		d.onTeam("narrow")
		d.Spec.Replicas = new(int32(3))
		d.pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: d.Spec.Selector, TopologyKey: pick(beyond, zoneKey, hostKey)}},
		}}
	}},
	{"pod affinity", func(d *draft, beyond bool) {
		d.Spec.Replicas = new(int32(2))
		nobody := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "nobody"}}
		d.pod.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: pick(beyond, nobody, d.Spec.Selector), TopologyKey: zoneKey}},
		}}
	}},
}

// generate makes workloads of random size and placement. Each gets one trait, and a third of them get it beyond reach.
func generate(seed uint64, count int) []*draft {
	random := rand.New(rand.NewPCG(seed, seed))
	var drafts []*draft
	for i, place := range random.Perm(count) {
		d := newDraft(fmt.Sprintf("app-%03d", i))
		d.request("cpu", millis(10+random.IntN(60)))
		d.request("memory", fmt.Sprintf("%dMi", 16+random.IntN(200)))
		if team := []string{"", "", "general", "narrow"}[random.IntN(4)]; team != "" {
			d.onTeam(team)
		}
		chosen, beyond := traits[place%len(traits)], place < count/3
		chosen.apply(d, beyond)
		d.trait = fmt.Sprintf("%s, beyond reach: %t", chosen.name, beyond)
		drafts = append(drafts, d)
	}
	return drafts
}

func newDraft(name string) *draft {
	labels := map[string]string{"app": name}
	d := &draft{Deployment: &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}},
		},
	}}
	d.pod = &d.Spec.Template.Spec
	d.pod.Containers = []corev1.Container{{Name: "main", Image: "app", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}}}
	return d
}

func (d *draft) request(name corev1.ResourceName, amount string) {
	d.pod.Containers[0].Resources.Requests[name] = resource.MustParse(amount)
}

func (d *draft) limit(name corev1.ResourceName, amount string) {
	d.pod.Containers[0].Resources.Limits = corev1.ResourceList{name: resource.MustParse(amount)}
}

func (d *draft) onTeam(team string) {
	d.pod.NodeSelector = map[string]string{"team": team}
	d.pod.Tolerations = []corev1.Toleration{{Key: "dedicated", Value: team}}
}

func (d *draft) require(key string, operator corev1.NodeSelectorOperator, values ...string) {
	workload.RequireNode(d.pod, corev1.NodeSelectorRequirement{Key: key, Operator: operator, Values: values})
}

func (d *draft) spread(key string, replicas int32) *corev1.TopologySpreadConstraint {
	d.Spec.Replicas = &replicas
	d.pod.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
		{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: d.Spec.Selector},
	}
	return &d.pod.TopologySpreadConstraints[0]
}

func (d *draft) mount(zone string) {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	d.claim = &corev1.PersistentVolumeClaim{ObjectMeta: d.ObjectMeta, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, VolumeName: d.Name, StorageClassName: new(""), Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}
	d.volume = &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: d.Name}, Spec: corev1.PersistentVolumeSpec{
		AccessModes: modes, Capacity: size,
		PersistentVolumeSource: corev1.PersistentVolumeSource{NFS: &corev1.NFSVolumeSource{Server: "files.invalid", Path: "/"}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
			{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: zoneKey, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}}},
		}}},
	}}
	d.pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: d.Name},
	}}}
}

func millis(n int) string { return fmt.Sprintf("%dm", n) }

func pick[T any](beyond bool, outside, inside T) T {
	if beyond {
		return outside
	}
	return inside
}
