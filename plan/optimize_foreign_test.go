package plan_test

import (
	"slices"
	"strings"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/report"
	"github.com/karpentermigrate/karpenter-migrate/plan/savings"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// widePool is someone else's pool of any c, m or r type, with six m6i.xlarge that each run one small pod and may share none.
func widePool(t *testing.T) (*snapshot.Snapshot, *karpv1.NodePool) {
	c, w := oneZone(), worker("web", 6, "1", "1Gi")
	w.OnePerNode = true
	c.AddDeployment(w)
	s := foreign(onKarpenter(t, c))
	pool := s.Kubernetes.NodePools[0]
	pool.Spec.Template.Spec.Requirements = nil
	allow(pool, awsv1.LabelInstanceCategory, "c", "m", "r")
	allow(pool, corev1.LabelArchStable, "amd64")
	allow(pool, karpv1.CapacityTypeLabelKey, "on-demand")
	return s, pool
}

func allow(pool *karpv1.NodePool, key string, values ...string) {
	all := &pool.Spec.Template.Spec.Requirements
	*all = append(slices.DeleteFunc(*all, func(r karpv1.NodeSelectorRequirementWithMinValues) bool { return r.Key == key }),
		karpv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
}

func TestNoSavingIsPromisedThatKarpenterWouldNotTake(t *testing.T) {
	type change func(*snapshot.Snapshot, *karpv1.NodePool)
	anyArchitecture := func(pool *karpv1.NodePool) { allow(pool, corev1.LabelArchStable, "amd64", "arm64") }
	for name, test := range map[string]struct {
		change     change
		want, note string
	}{
		"wide": {func(*snapshot.Snapshot, *karpv1.NodePool) {}, "c6a.large", ""},
		"consolidating already": {func(_ *snapshot.Snapshot, p *karpv1.NodePool) {
			p.Spec.Disruption = karpv1.Disruption{ConsolidateAfter: karpv1.MustParseNillableDuration("1m")}
		}, "c6a.large", "Karpenter has not taken the saving: work"},
		"fewer cheaper families than minValues": {func(_ *snapshot.Snapshot, p *karpv1.NodePool) {
			p.Spec.Template.Spec.Requirements = append(p.Spec.Template.Spec.Requirements,
				karpv1.NodeSelectorRequirementWithMinValues{Key: awsv1.LabelInstanceFamily, Operator: corev1.NodeSelectorOpExists, MinValues: new(16)})
		}, "m6i.xlarge", ""},
		"a type that the zone lacks": {func(s *snapshot.Snapshot, _ *karpv1.NodePool) {
			s.AWS.Offerings = []ec2types.InstanceTypeOffering{{InstanceType: "c6a.large", Location: new("us-east-1b"), LocationType: "availability-zone"}}
		}, "c5a.large", ""},
		"subnets chosen by tag": {func(s *snapshot.Snapshot, p *karpv1.NodePool) {
			s.AWS.Offerings = []ec2types.InstanceTypeOffering{{InstanceType: "c6a.large", Location: new("us-east-1b"), LocationType: "availability-zone"}}
			class := s.Kubernetes.NodeClasses[0]
			class.Spec.SubnetSelectorTerms = []awsv1.SubnetSelectorTerm{{Tags: map[string]string{"karpenter.sh/discovery": "test"}}}
			class.Status.Subnets = []awsv1.Subnet{{ID: "subnet-b", Zone: "us-east-1b"}}
		}, "c6a.large", ""},
		"any architecture": {func(s *snapshot.Snapshot, p *karpv1.NodePool) {
			anyArchitecture(p)
			s.Kubernetes.NodeClasses[0].Spec.AMISelectorTerms = []awsv1.AMISelectorTerm{{Alias: "al2023@latest"}}
		}, "c6a.large", ""},
		"any architecture, with an image for one": {func(s *snapshot.Snapshot, p *karpv1.NodePool) {
			anyArchitecture(p)
			s.Kubernetes.NodeClasses[0].Status.AMIs = []awsv1.AMI{{Requirements: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"amd64"}},
			}}}
		}, "c6a.large", ""},
		"spot and on-demand": {func(s *snapshot.Snapshot, p *karpv1.NodePool) {
			allow(p, karpv1.CapacityTypeLabelKey, "spot", "on-demand")
			addSpotPrices(s)
		}, "c6a.large", "go from on-demand to spot"},
		"a price from another list": {func(s *snapshot.Snapshot, _ *karpv1.NodePool) {
			s.Prices = []snapshot.Price{{InstanceType: "c6a.large", OnDemand: 0.05}}
		}, "m6i.xlarge", ""},
		"a heavier pool of dearer types": {func(s *snapshot.Snapshot, p *karpv1.NodePool) {
			heavy := p.DeepCopy()
			heavy.Name, heavy.Spec.Weight = "heavy", new(int32(50))
			allow(heavy, corev1.LabelInstanceTypeStable, "m6i.2xlarge")
			s.Kubernetes.NodePools = append(s.Kubernetes.NodePools, heavy)
		}, "m6i.xlarge", ""},
		"at its limit": {func(_ *snapshot.Snapshot, p *karpv1.NodePool) { p.Spec.Limits = karpv1.Limits{corev1.ResourceCPU: {}} }, "m6i.xlarge", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s, pool := widePool(t)
			test.change(s, pool)
			r := optimized(t, s, "", "consolidate").Report
			expect(t, "nodes", r.Chosen.Pools[0].Types, map[string]int{test.want: 6})
			told := lo.Filter(r.Notes, func(note string, _ int) bool { return strings.Contains(note, " pools ") })
			if len(told) != min(len(test.note), 1) || !strings.Contains(strings.Join(told, ""), test.note) {
				t.Errorf("notes %q, want %q", told, test.note)
			}
		})
	}
}

func TestAPoolThatTakesNoPartIsNamedWithTheReason(t *testing.T) {
	for reason, change := range map[string]func(*snapshot.Kubernetes){
		"Auto Mode": func(k *snapshot.Kubernetes) {
			k.NodePools[0].Spec.Template.Spec.NodeClassRef.Group = "eks.amazonaws.com"
		},
		"fixed number":        func(k *snapshot.Kubernetes) { k.NodePools[0].Spec.Replicas = new(int64(6)) },
		"being deleted":       func(k *snapshot.Kubernetes) { k.NodePools[0].DeletionTimestamp = &metav1.Time{} },
		"has no EC2NodeClass": func(k *snapshot.Kubernetes) { k.NodeClasses = nil },
		"has no such pool":    func(k *snapshot.Kubernetes) { k.NodePools = nil },
	} {
		s, _ := widePool(t)
		change(&s.Kubernetes)
		o := optimized(t, s, "")
		expect(t, reason+": the cost", o.Report.Recommended.Fleet, o.Report.Today)
		if held := leverNamed(o, "consolidate").HeldBack; !slices.ContainsFunc(held, func(h savings.Hold) bool {
			return h.Subject == "NodePool/work" && strings.Contains(h.Reason, reason)
		}) {
			t.Errorf("%s: held back by %v", reason, held)
		}
	}
}

func TestTheExamplesSayWhatIsUnknownOrOverstated(t *testing.T) {
	of := func(name string) *plan.Optimization { return optimized(t, must(fixtures.Example(name))(t), "") }
	if l := leverNamed(of("legacy"), "sizes"); l.AloneMonthlyUSD != nil {
		t.Errorf("legacy describes no other size, and has %+v", l)
	}
	expect(t, "merging one pool", leverNamed(of("minimal"), "merge").Idle, "Fewer than two pools may be changed.")
	r := of("shop").Report
	expect(t, "a note on the spot pool's price", strings.Contains(strings.Join(r.Notes, ""), "which is too high: spot."), true)

	verdict := func() string {
		var text strings.Builder
		if err := report.SavingsMarkdown(&text, r); err != nil {
			t.Fatal(err)
		}
		return text.String()
	}
	expect(t, "the migration's part is named", strings.Contains(verdict(), "counting the migration"), true)
	r.Recommended.MonthlySavingUSD = new(-1.0)
	expect(t, "a cost above today's is no saving", strings.Contains(verdict(), "after the migration, and nothing of today"), true)
}
