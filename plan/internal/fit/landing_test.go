package fit_test

import (
	"slices"
	"strings"
	"testing"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// pair is a scene that raises one finding, and its near miss that raises none.
type pair struct {
	name, code, phase, says string
	build                   func(s *scene, trouble bool)
}

func runPairs(t *testing.T, pairs []pair) {
	t.Helper()
	for _, p := range pairs {
		t.Run(p.name, func(t *testing.T) {
			troubled, nearMiss := newScene(), newScene()
			p.build(troubled, true)
			p.build(nearMiss, false)
			if got := troubled.findings(); len(got) != 1 || got[0].Code != p.code || got[0].Phase != p.phase ||
				!strings.Contains(got[0].Message, p.says) || got[0].Fix == "" {
				t.Errorf("got %+v\nwant one %s in phase %q that says %q", got, p.code, p.phase, p.says)
			}
			if got := nearMiss.findings(); len(got) > 0 {
				t.Errorf("the near miss raised %+v", got)
			}
		})
	}
}

func TestSizes(t *testing.T) { runPairs(t, sizePairs) }

// Karpenter expects an m5.large to allocate 1930m of CPU, 6903Mi of memory and 17Gi of a 20Gi disk.
var sizePairs = []pair{
	{"CPU less DaemonSets", "fit-too-large", "cutover", "1831m of cpu, and the roomiest type of pool general, m5.large, has 1830m free", func(s *scene, trouble bool) {
		s.daemonSet("agent")
		request(s.pod(), "cpu", pick(trouble, "1831m", "1830m"))
	}},
	{"memory that fits the real node but not Karpenter's estimate", "fit-too-large", "shift-2", "has 6903Mi free", func(s *scene, trouble bool) {
		s.shift("web", "shift-2")
		request(s.pod(), "memory", pick(trouble, "6904Mi", "6903Mi"))
	}},
	{"only DaemonSets that run in the pool count", "fit-too-large", "cutover", "less 1 for DaemonSets", func(s *scene, trouble bool) {
		agent := s.daemonSet("agent")
		request(agent, "cpu", "1")
		agent.NodeSelector = map[string]string{"team": pick(trouble, "general", "other")}
		request(s.pod(), "cpu", "1")
	}},
	{"a sidecar adds and an init container does not", "fit-too-large", "cutover", "requests 2 of cpu", func(s *scene, trouble bool) {
		request(s.pod(), "cpu", "1")
		s.pod().InitContainers = []corev1.Container{container("cpu", "1")}
		s.pod().InitContainers[0].RestartPolicy = pick(trouble, new(corev1.ContainerRestartPolicyAlways), nil)
	}},
	{"init container", "fit-too-large", "cutover", "requests 3 of cpu", func(s *scene, trouble bool) {
		s.pod().InitContainers = []corev1.Container{container("cpu", pick(trouble, "3", "1900m"))}
	}},
	{"overhead", "fit-too-large", "cutover", "requests 2100m", func(s *scene, trouble bool) {
		s.pod().Overhead = quantities("cpu", pick(trouble, "2", "1"))
	}},
	{"a limit stands in for a missing request", "fit-too-large", "cutover", "8Gi of memory", func(s *scene, trouble bool) {
		request(s.pod(), pick(trouble, "cpu", "memory"), "1")
		s.pod().Containers[0].Resources.Limits = quantities("memory", "8Gi")
	}},
	{"ephemeral storage", "fit-too-large", "cutover", "has 17Gi free", func(s *scene, trouble bool) {
		request(s.pod(), "ephemeral-storage", pick(trouble, "18Gi", "17Gi"))
	}},
	{"GPUs", "fit-too-large", "cutover", "2 of nvidia.com/gpu", func(s *scene, trouble bool) {
		require(s.pool(), corev1.LabelInstanceTypeStable, "m5.large", "g5.xlarge")
		request(s.pod(), "nvidia.com/gpu", pick(trouble, "2", "1"))
	}},
	{"a request beyond all arithmetic", "fit-too-large", "cutover", "of cpu", func(s *scene, trouble bool) {
		request(s.pod(), "cpu", pick(trouble, "9E", "1"))
	}},
	{"huge pages", "fit-resource-not-offered", "cutover", "1Gi of hugepages-2Mi", func(s *scene, trouble bool) {
		request(s.pod(), "hugepages-2Mi", pick(trouble, "1Gi", "0"))
	}},
	{"max pods", "fit-max-pods", "cutover", "allows 2 pods, and DaemonSets take 2", func(s *scene, trouble bool) {
		s.daemonSet("one")
		s.daemonSet("two")
		s.Pools[0].Class.Spec.Kubelet = &awsv1.KubeletConfiguration{MaxPods: new(pick[int32](trouble, 2, 3))}
	}},
	{"a template that grew since its pods started", "fit-too-large", "cutover", "7000Mi", func(s *scene, trouble bool) {
		s.input()
		request(s.pod(), "memory", pick(trouble, "7000Mi", "6900Mi"))
	}},
	{"limits below one node", "fit-pool-limit", "cutover", "one m5.large is already over", func(s *scene, trouble bool) {
		s.run(s.web, "general-0")
		s.pool().Spec.Limits = karpv1.Limits(quantities("cpu", pick(trouble, "1", "2")))
	}},
	{"limits while tainted and untainted nodes both run", "fit-pool-limit", "finalize", "cpu 12, over its limit of 11", func(s *scene, trouble bool) {
		s.shift("web", "shift-1")
		s.Pools[0].MovingLimits = karpv1.Limits(quantities("cpu", pick(trouble, "11", "12")))
	}},
	{"lasting limits", "fit-no-headroom", "", "about 3 nodes of pool general, with nodes 3", func(s *scene, trouble bool) {
		request(s.pod(), "cpu", "1")
		s.pool().Spec.Limits = karpv1.Limits(quantities("nodes", pick(trouble, "2", "3")))
	}},
	{"an HPA's maximum", "fit-hpa-maximum", "", "allows 9 pods, and there is a place for 8", func(s *scene, trouble bool) {
		request(s.pod(), "cpu", "900m")
		s.pool().Spec.Limits = karpv1.Limits(quantities("cpu", "8"))
		s.autoscale("web", pick[int32](trouble, 9, 8))
	}},
	{"a template's replicas, each with a host port", "fit-pool-limit", "cutover", "Only 50 of its 51 pods", func(s *scene, trouble bool) {
		s.run(s.web)
		s.web.Spec.Replicas = new(pick[int32](trouble, 51, 50))
		s.pod().Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
	}},
}

func TestSelectors(t *testing.T) { runPairs(t, selectorPairs) }

var selectorPairs = []pair{
	{"a label that only the old nodes carry", "fit-missing-label", "cutover", "disk In [ssd], a label that the new nodes lack", func(s *scene, trouble bool) {
		s.pod().NodeSelector = map[string]string{"disk": "ssd"}
		s.pool().Spec.Template.Labels[pick(trouble, "other", "disk")] = "ssd"
	}},
	{"a value that the pool lacks", "fit-selector", "cutover", "In [m4.large], and the new nodes have m5.large", func(s *scene, trouble bool) {
		s.pod().NodeSelector = map[string]string{corev1.LabelInstanceType: pick(trouble, "m4.large", "m5.large")}
	}},
	{"any one term will do", "fit-selector", "cutover", "; or else karpenter.sh/capacity-type In [spot]", func(s *scene, trouble bool) {
		wantNode(s.pod(), in("eks.amazonaws.com/capacityType", "ON_DEMAND"), in(karpv1.CapacityTypeLabelKey, pick(trouble, "spot", "on-demand")))
	}},
	{"a comparison with no bound", "fit-ignored-by-karpenter", "cutover", "Gt []", func(s *scene, trouble bool) {
		wantNode(s.pod(), corev1.NodeSelectorRequirement{Key: awsv1.LabelInstanceCPU, Operator: corev1.NodeSelectorOpGt, Values: pick(trouble, nil, []string{"1"})})
	}},
	{"hostname", "fit-hostname-pin", "cutover", "kubernetes.io/hostname In [general-0]", func(s *scene, trouble bool) {
		s.keptGroup("system", zoneA)
		node := pick(trouble, "general-0", "system-0")
		s.pod().NodeSelector = map[string]string{hostKey: node}
		s.run(s.web, node)
	}},
	{"nodeName", "fit-hostname-pin", "cutover", "nodeName to general-0", func(s *scene, trouble bool) {
		s.pod().NodeName = pick(trouble, "general-0", "")
	}},
	{"avoiding one node by name", "fit-ignored-by-karpenter", "cutover", "NotIn [bad]", func(s *scene, trouble bool) {
		wantNode(s.pod(), corev1.NodeSelectorRequirement{Key: pick(trouble, hostKey, "rack"), Operator: corev1.NodeSelectorOpNotIn, Values: []string{"bad"}})
	}},
	{"refusing Karpenter's nodes", "fit-selector", "cutover", "karpenter.sh/nodepool DoesNotExist", func(s *scene, trouble bool) {
		wantNode(s.pod(), corev1.NodeSelectorRequirement{Key: karpv1.NodePoolLabelKey, Operator: corev1.NodeSelectorOpDoesNotExist})
		s.Groups[0].Home = !trouble
	}},
	{"resource claims", "fit-ignored-by-karpenter", "cutover", "resource claim gpu", func(s *scene, trouble bool) {
		s.pod().ResourceClaims = pick(trouble, []corev1.PodResourceClaim{{Name: "gpu"}}, nil)
	}},
	{"taint", "fit-taint", "cutover", "dedicated=db:NoSchedule of pool general", func(s *scene, trouble bool) {
		effect := pick(trouble, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule)
		s.pool().Spec.Template.Spec.Taints = []corev1.Taint{{Key: "dedicated", Value: "db", Effect: effect}}
	}},
	{"host port", "fit-host-port", "cutover", "9100/TCP, which DaemonSet/shop/exporter takes", func(s *scene, trouble bool) {
		exporter := s.daemonSet("exporter")
		exporter.HostNetwork, exporter.Containers[0].Ports = true, []corev1.ContainerPort{{ContainerPort: 9100}}
		s.pod().Containers[0].Ports = []corev1.ContainerPort{{HostPort: 9100, Protocol: pick(trouble, corev1.ProtocolTCP, corev1.ProtocolUDP)}}
	}},
	{"too large for its own pool", "fit-only-other-pool", "cutover", "It fits pool big, but room for it is reserved in the pool of its group general", func(s *scene, trouble bool) {
		s.group("big", "m5.2xlarge", zoneA)
		request(s.pod(), "memory", "7000Mi")
		s.run(s.web, pick(trouble, "general-0", "big-0"))
	}},
	{"selects another pool", "fit-changes-pool", "", "will land in pool big", func(s *scene, trouble bool) {
		s.group("big", "m5.2xlarge", zoneA, zoneB, zoneC)
		s.pod().NodeSelector = map[string]string{"team": pick(trouble, "big", "general")}
	}},
	{"a zone that the pool lacks", "fit-zone", "cutover", "runs in us-east-1c", func(s *scene, trouble bool) {
		require(s.pool(), zoneKey, zoneA, zoneB)
		s.run(s.web, "general-0", pick(trouble, "general-2", "general-1"))
	}},
	{"a volume's zone, with either capacity label accepted", "fit-volume", "cutover", "PersistentVolume/data-db-0 requires topology.kubernetes.io/zone In [us-east-1c]", func(s *scene, trouble bool) {
		s.run(s.web, "general-0")
		require(s.pool(), zoneKey, zoneA, pick(trouble, zoneB, zoneC))
		db := s.statefulSet("db", []string{"general-2"}, zoneC)
		wantNode(&db.Spec.Template.Spec, in("eks.amazonaws.com/capacityType", "ON_DEMAND"), in(karpv1.CapacityTypeLabelKey, "on-demand"))
	}},
	{"a local volume", "fit-volume", "cutover", "kubernetes.io/hostname In [general-0], and no new node will have that name", func(s *scene, trouble bool) {
		s.statefulSet("db", []string{"general-0"}, zoneA)
		s.k.Volumes[0].Spec.NodeAffinity.Required = anyOf(pick(trouble, in(hostKey, "general-0"), in(zoneKey, zoneA)))
	}},
}

func TestWorkloadsWithoutPods(t *testing.T) { runPairs(t, idlePairs) }

func (s *scene) cronJob() *corev1.PodSpec {
	cron := &batchv1.CronJob{ObjectMeta: meta("report")}
	cron.Spec.JobTemplate.Spec.Template = template("report")
	s.k.CronJobs = append(s.k.CronJobs, cron)
	return &cron.Spec.JobTemplate.Spec.Template.Spec
}

var idlePairs = []pair{
	{"a CronJob that fits today", "fit-too-large", "cutover", "could start on group general", func(s *scene, trouble bool) {
		request(s.cronJob(), "memory", pick(trouble, "7000Mi", "6900Mi"))
	}},
	{"a CronJob is measured against the roomiest of all pools", "fit-nowhere-today", "", "pool large, m5.2xlarge", func(s *scene, trouble bool) {
		s.group("large", "m5.2xlarge", zoneA)
		s.group("small", "m5.large", zoneA)
		request(s.cronJob(), "cpu", pick(trouble, "9", "7"))
	}},
	{"a CronJob for an empty group", "fit-missing-label", "cutover", "could start on group batch", func(s *scene, trouble bool) {
		g, p := s.group("batch", "m5.2xlarge", zoneA)
		g.Nodes, s.k.Nodes = nil, s.k.Nodes[:3]
		s.cronJob().NodeSelector = map[string]string{"team": "batch"}
		if trouble {
			p.NodePool.Spec.Template.Labels = nil
		}
	}},
	{"a CronJob that fits no group today is no blocker", "fit-nowhere-today", "", "team In [system]", func(s *scene, trouble bool) {
		s.keptGroup(pick(trouble, "other", "system"), zoneA)
		s.cronJob().NodeSelector = map[string]string{"team": "system"}
	}},
	{"the volumes that a StatefulSet left behind", "fit-volume", "cutover", "data-db-1", func(s *scene, trouble bool) {
		s.run(s.web, "general-0")
		require(s.pool(), zoneKey, zoneA, zoneB)
		s.statefulSet("db", nil, zoneA, pick(trouble, zoneC, zoneB))
	}},
	{"the zones of a storage class", "fit-volume", "cutover", "StorageClass/gp3", func(s *scene, trouble bool) {
		s.run(s.web, "general-0")
		require(s.pool(), zoneKey, zoneA, zoneB)
		s.statefulSet("db", nil).Spec.VolumeClaimTemplates[0].Spec.StorageClassName = new("gp3")
		s.k.StorageClasses = []*storagev1.StorageClass{{ObjectMeta: metav1.ObjectMeta{Name: "gp3"}, AllowedTopologies: []corev1.TopologySelectorTerm{
			{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: zoneKey, Values: []string{pick(trouble, zoneC, zoneB)}}}},
		}}}
	}},
}

func TestMissingData(t *testing.T) { runPairs(t, unknownPairs) }

var unknownPairs = []pair{
	{"no instance types", "fit-unknown", "", "whether 1 workload will fit in the pools general: the input does not describe the instance types m5.large", func(s *scene, trouble bool) {
		if trouble {
			s.Snapshot.AWS.InstanceTypes = nil
		}
	}},
	{"a description that was trimmed", "fit-unknown", "", "m5.large", func(s *scene, trouble bool) {
		s.Snapshot.AWS.InstanceTypes[pick(trouble, 0, 1)].NetworkInfo = nil
	}},
	{"too large for the types that are described", "fit-unknown", "", "m6i.8xlarge", func(s *scene, trouble bool) {
		require(s.pool(), corev1.LabelInstanceTypeStable, "m5.large", "m6i.8xlarge")
		request(s.pod(), "cpu", pick(trouble, "16", "1"))
	}},
	{"labels are judged even so", "fit-missing-label", "cutover", "disk", func(s *scene, trouble bool) {
		s.Snapshot.AWS.InstanceTypes = nil
		s.pod().NodeSelector = map[string]string{"disk": "ssd"}
		s.Moves[deploymentRef("web")] = fit.Move{Stays: !trouble}
	}},
	{"no zones", "fit-unknown", "", "their subnets", func(s *scene, trouble bool) {
		s.run(s.web)
		s.k.Nodes, s.Groups[0].Nodes, s.Groups[0].Zones = nil, nil, nil
		s.pool().Spec.Template.Spec.Requirements = s.pool().Spec.Template.Spec.Requirements[:1]
		s.pod().NodeSelector = pick(trouble, map[string]string{zoneKey: zoneA}, nil)
	}},
}

func TestTheMigrationsOwnEditsAreNoObstacle(t *testing.T) {
	s := newScene()
	workload.Pin.Apply(&s.web.Spec.Template)
	workload.Tolerate.Apply(&s.web.Spec.Template)
	s.k.Nodes = append(s.k.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new", Labels: map[string]string{
		karpv1.NodePoolLabelKey: "general", zoneKey: zoneA, corev1.LabelInstanceTypeStable: "m5.large",
	}}})
	s.run(s.web, "new", "general-1")
	findings, result := fit.Analyze(s.input())
	if len(findings) > 0 || *result.Today.Nodes != 4 || *result.LikeForLike.Nodes != 2 {
		t.Errorf("got %+v, %d nodes today and %d after; want no finding, 4 and 2", findings, *result.Today.Nodes, *result.LikeForLike.Nodes)
	}
	if !workload.Pin.In(&s.web.Spec.Template) || !workload.Tolerate.In(&s.web.Spec.Template) {
		t.Error("the analysis changed its input")
	}
}

func TestEveryCodeHasAPair(t *testing.T) {
	pages, err := finding.Pages()
	if err != nil {
		t.Fatal(err)
	}
	pairs := slices.Concat(sizePairs, selectorPairs, idlePairs, unknownPairs, spreadPairs, affinityPairs)
	for _, page := range pages {
		if strings.HasPrefix(page.Code, "fit-") && !slices.ContainsFunc(pairs, func(p pair) bool { return p.code == page.Code }) {
			t.Errorf("no test raises %s", page.Code)
		}
	}
	for _, p := range pairs {
		if page, known := finding.Lookup(p.code); !known || (page.Severity == finding.Blocker) != (p.phase != "") {
			t.Errorf("%s: the catalog lacks the code, or gives it the wrong severity", p.code)
		}
	}
}
