// Package tune finds the changes to NodePools that make a cluster cheaper, and plans them.
package tune

import (
	"cmp"
	"fmt"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/decide"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/review"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/savings"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const autoModeGroup = "eks.amazonaws.com"

// Study is a cluster as it is once its groups have moved, ready to have levers tried on it.
type Study struct {
	decide.Decision
	estate *fit.Estate
	// pools are sorted by name.
	pools []*pool
	// apart says why each of the other pools takes no part. Their nodes count as they are.
	apart map[string]string
	types map[string]*ec2types.InstanceTypeInfo
	// moving is set while some group has yet to move.
	moving bool
	trials map[string]*trial
}

// pool is a NodePool that runs, or that the migration will leave.
type pool struct {
	fit.Usage
	name   string
	before *karpv1.NodePool
	class  *awsv1.EC2NodeClass
	// planned is set for one that the migration has yet to finish.
	planned bool
	owner   workload.Owner
	// holds say why it is left as it is, if it is.
	holds []savings.Hold
	// labels remembers labelsOf.
	labels map[string]scheduling.Requirements
}

func (p *pool) subject() string { return "NodePool/" + p.name }

// tunable reports whether the levers may change the pool.
func (p *pool) tunable() bool { return p.Nodes > 0 && len(p.holds) == 0 }

// Survey reads the cluster. An error means that the input or the config cannot be used.
func Survey(s *snapshot.Snapshot, c config.Config) (*Study, error) {
	decision, _, err := decide.All(s, c)
	if err != nil {
		return nil, err
	}
	study := &Study{Decision: decision, trials: map[string]*trial{}, apart: map[string]string{}, types: map[string]*ec2types.InstanceTypeInfo{}}
	for i, info := range s.AWS.InstanceTypes {
		study.types[string(info.InstanceType)] = &s.AWS.InstanceTypes[i]
	}
	in := study.yetToMove()
	for _, planned := range in.Pools {
		if !planned.Existing {
			study.pools = append(study.pools, &pool{name: planned.NodePool.Name, before: planned.NodePool, class: planned.Class, planned: true})
		}
	}
	study.addLivePools(&s.Kubernetes)
	study.addEstate(in)
	for _, p := range study.pools {
		p.holds = append(p.holds, study.holdsOn(p)...)
	}
	return study, nil
}

// addEstate finds what runs on each pool.
func (s *Study) addEstate(in fit.Input) {
	s.estate = fit.NewEstate(in)
	usage := s.estate.Usage()
	for _, p := range s.pools {
		p.Usage, p.labels = usage[p.name], map[string]scheduling.Requirements{}
		delete(usage, p.name)
	}
	for name := range usage {
		s.apart[name] = cmp.Or(s.apart[name], "nodes name it, and the input has no such pool; if it exists, add the output of `kubectl get nodepools -o yaml`")
	}
}

// yetToMove describes the migration with the groups that have moved left as they are.
func (s *Study) yetToMove() fit.Input {
	in := review.FitInput(s.Decision)
	var needed []string
	for i, g := range s.Groups.All {
		if g.Planned.Moved {
			in.Groups[i] = fit.Group{Group: g.Group, Kept: true, LastingTaints: g.LastingTaints()}
		}
		needed, s.moving = append(needed, in.Groups[i].Pools...), s.moving || !in.Groups[i].Kept
	}
	in.Pools = slices.DeleteFunc(in.Pools, func(p fit.Pool) bool { return !slices.Contains(needed, p.NodePool.Name) })
	return in
}

func (s *Study) addLivePools(k *snapshot.Kubernetes) {
	classes := lo.KeyBy(k.NodeClasses, func(class *awsv1.EC2NodeClass) string { return class.Name })
	for _, live := range k.NodePools {
		if slices.ContainsFunc(s.pools, func(p *pool) bool { return p.name == live.Name }) {
			continue
		}
		ref := lo.FromPtr(live.Spec.Template.Spec.NodeClassRef)
		p := &pool{name: live.Name, before: asWritten(live), class: classes[ref.Name], owner: workload.OwnerOf(live)}
		switch {
		case ref.Group == autoModeGroup:
			s.apart[p.name] = "it is EKS Auto Mode's, whose nodes and fee are not modelled"
		case live.Spec.Replicas != nil:
			s.apart[p.name] = "it keeps a fixed number of nodes, which Karpenter does not consolidate"
		case live.DeletionTimestamp != nil:
			s.apart[p.name] = "it is being deleted"
		case p.class == nil:
			s.apart[p.name] = "the input has no EC2NodeClass for it; add the output of `kubectl get ec2nodeclasses -o yaml`"
		case live.Annotations[planfile.TunedAnnotation] == planfile.Tune:
			p.holds = []savings.Hold{{Subject: p.subject(), Reason: "a tuning of it is under way; apply that through calm, or roll it back"}}
		case decide.IsOurs(live) && planfile.PhaseOf(live) != planfile.Finalize:
			p.holds = []savings.Hold{{Subject: p.subject(), Reason: "its round has not passed finalize"}}
		}
		if s.apart[p.name] == "" {
			s.pools = append(s.pools, p)
		}
	}
	slices.SortFunc(s.pools, func(a, b *pool) int { return cmp.Compare(a.name, b.name) })
}

// asWritten leaves out what the server and the controllers add.
func asWritten(live *karpv1.NodePool) *karpv1.NodePool {
	return &karpv1.NodePool{
		TypeMeta: metav1.TypeMeta{APIVersion: "karpenter.sh/v1", Kind: "NodePool"},
		ObjectMeta: metav1.ObjectMeta{Name: live.Name, Labels: live.Labels, Annotations: lo.OmitByKeys(live.Annotations, []string{
			planfile.AppliedAnnotation, corev1.LastAppliedConfigAnnotation, karpv1.NodePoolHashAnnotationKey, karpv1.NodePoolHashVersionAnnotationKey,
		})},
		Spec: *live.Spec.DeepCopy(),
	}
}

// holdsOn says why consolidation may not be turned on for the pool.
func (s *Study) holdsOn(p *pool) (holds []savings.Hold) {
	waiting := slices.ContainsFunc(s.Groups.All, func(g *decide.Group) bool { return g.Planned.Role == planfile.Later })
	switch {
	case lo.HasKey(s.Moves.Overlaps, p.name), waiting && decide.IsOurs(p.before) && !fit.Consolidates(p.before):
		return []savings.Hold{{Subject: p.subject(), Reason: "consolidation would push its pods back to a group of a later round"}}
	case fit.Consolidates(p.before):
		return nil
	}
	for _, l := range p.Lodgers {
		harm, _ := l.DrainMove().Harm()
		if l.Held == "" && (harm == config.InterruptJob || harm == config.EvictBarePod) && !config.Allows(s.Config.Consent, harm, l.Ref.String()) {
			holds = append(holds, savings.Hold{Subject: l.Ref.String(), Reason: fmt.Sprintf(
				"consolidating pool %s would cut its work short; give it do-not-disrupt, or consent to %s in the config", p.name, harm)})
		}
	}
	return holds
}

func (s *Study) spotToSpot() bool {
	gates, _ := options.ParseFeatureGates(s.ControllerSettings["FEATURE_GATES"]) // An error leaves the defaults.
	return gates.SpotToSpotConsolidation
}
