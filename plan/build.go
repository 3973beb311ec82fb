package plan

import (
	"errors"
	"fmt"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/protect"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// builder holds what the stages of Build have decided so far.
type builder struct {
	config config.Config
	// snapshot is the cluster as it would be without the migration's own changes.
	snapshot *snapshot.Snapshot
	progress progress
	plan     *Plan

	// autoscaler and controller, which is Karpenter's, are nil when absent.
	autoscaler *autoscaler.Autoscaler
	controller *workload.Workload
	workloads  *workload.Set

	groups []*group
	byName map[string]*group
	// groupOf and leftGroup are by node name: the first for old nodes, the second for the pools'.
	groupOf, leftGroup map[string]*group
	// pools are as they stand once the migration is over.
	pools                     []nodepool.Pool
	validator                 *nodepool.Validator
	groupTargets, poolTargets placement.Targets

	movers     []*mover
	protection protect.Result
	waves      [][]workload.Ref
}

// group is a node group, and the plan's entry for it.
type group struct {
	*nodegroup.Group
	planned *Group
	scaling nodegroup.Scaling
}

// Build decides the whole migration. It does no I/O and leaves the snapshot as
// it is, and the same input gives the same plan. Trouble in the cluster becomes
// a finding; an error means that the input or the config cannot be used.
func Build(s *snapshot.Snapshot, c config.Config) (*Plan, error) {
	if err := c.Validate(); err != nil {
		return nil, fmt.Errorf("in the config, %w", err)
	}
	c = c.WithDefaults()
	b := &builder{config: c, plan: &Plan{
		Settings:  Settings{Strategy: c.Strategy, Protection: c.Protection, Pace: c.Pace, Consent: c.Consent},
		Groups:    []Group{},
		Workloads: []Workload{},
		Findings:  []finding.Finding{},
	}}
	b.snapshot, b.progress = withoutOwnChanges(s)
	b.workloads = workload.Index(&b.snapshot.Kubernetes)

	b.findAutoscaler()
	b.findKarpenter()
	if err := b.resolveGroups(); err != nil {
		return nil, err
	}
	if len(b.groups)+len(b.workloads.All) == 0 {
		return nil, errors.New("the input has no node group and no workload; add what `aws eks describe-nodegroup` prints for each group")
	}
	b.identifyCluster()
	b.checkKubernetesSupport()
	b.assignRoles()
	b.convertGroups()
	b.describeInstall()

	b.placeWorkloads()
	b.protectWorkloads()
	b.assignWaves()
	b.decideMoves()
	b.writePhases()

	b.review()
	b.applyWaivers()
	b.giveVerdicts()
	return b.plan, b.plan.Seal()
}

// review holds the checks that only read the finished groups, workloads and phases.
func (b *builder) review() {
	b.checkInput()
	b.checkObjects()
	b.checkSecrets()
	b.checkConsent()
	b.checkOwners()
	b.checkFit()
	b.auditWorkloads()
}

func (b *builder) report(findings ...finding.Finding) {
	b.plan.Findings = append(b.plan.Findings, findings...)
}

// reportLedger raises the finding of each entry that has a code.
func (b *builder) reportLedger(subject string, ledger []nodegroup.Entry) {
	for _, entry := range ledger {
		if entry.Code == "" {
			continue
		}
		f := finding.New(entry.Code, subject, "%s", entry.Note)
		if entry.Fix != "" {
			f.Fix = entry.Fix
		}
		if name, isGroup := strings.CutPrefix(subject, finding.GroupSubject("")); isGroup {
			f.Fix = strings.ReplaceAll(f.Fix, "groups.NAME.", "groups."+name+".")
		}
		b.report(f)
	}
}
