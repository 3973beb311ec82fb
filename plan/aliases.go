// Package plan builds a migration plan from a snapshot, and opens plan files.
// The plan's types are defined, and documented, in package planfile.
package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
)

type (
	// Plan is a whole migration, as it is reviewed and as it is carried out.
	Plan = planfile.Plan
	// Cluster identifies the cluster that the plan is for.
	Cluster = planfile.Cluster
	// Settings are the parts of the config that applying needs.
	Settings = planfile.Settings
	// Karpenter is the release that the manifests are written for.
	Karpenter = planfile.Karpenter
	// Install is what installing Karpenter needs to know about the cluster.
	Install = planfile.Install
	// Host is a group that Karpenter's controller can run on.
	Host = planfile.Host
	// Autoscaler is Cluster Autoscaler as the plan found it.
	Autoscaler = planfile.Autoscaler
	// Group is one node group, and what the plan does with it.
	Group = planfile.Group
	// Role is the part that a group plays in the migration.
	Role = planfile.Role
	// Verdict sums up a group's findings and those of its workloads.
	Verdict = planfile.Verdict
	// Workload says how one workload moves.
	Workload = planfile.Workload
	// Phase is a part of the migration that is confirmed and applied as one.
	Phase = planfile.Phase
	// Step is one change within a phase.
	Step = planfile.Step
	// StepKind says what a step does.
	StepKind = planfile.StepKind
	// Object is one manifest that the plan creates.
	Object = planfile.Object
	// Change is one difference between the cluster and what a phase would leave.
	Change = planfile.Change
)

// The roles of a group.
const (
	Migrated       = planfile.Migrated
	Home           = planfile.Home
	KeptFixed      = planfile.KeptFixed
	KeptAutoscaled = planfile.KeptAutoscaled
	Later          = planfile.Later
)

// The verdicts.
const (
	Ready         = planfile.Ready
	NeedsDecision = planfile.NeedsDecision
	Blocked       = planfile.Blocked
)

// The phases' names.
const (
	Protect     = planfile.Protect
	Coexist     = planfile.Coexist
	ShiftPrefix = planfile.ShiftPrefix
	Cutover     = planfile.Cutover
	Drain       = planfile.Drain
	Finalize    = planfile.Finalize
	Retire      = planfile.Retire
)

// The kinds of step.
const (
	ApplyObjects         = planfile.ApplyObjects
	AnnotateTemplates    = planfile.AnnotateTemplates
	TolerateDaemonSets   = planfile.TolerateDaemonSets
	ProbePools           = planfile.ProbePools
	ShiftWorkloads       = planfile.ShiftWorkloads
	StopAutoscaler       = planfile.StopAutoscaler
	CordonGroups         = planfile.CordonGroups
	DrainGroups          = planfile.DrainGroups
	UnshiftWorkloads     = planfile.UnshiftWorkloads
	RemoveTaintedNodes   = planfile.RemoveTaintedNodes
	UntolerateDaemonSets = planfile.UntolerateDaemonSets
	DeleteGroups         = planfile.DeleteGroups
	DeleteAutoscaler     = planfile.DeleteAutoscaler
)

// Namespace holds the journal, the lock and the pods that a migration itself runs.
const Namespace = planfile.Namespace

// The marks on the objects that a plan creates.
const (
	ManagedByLabel    = planfile.ManagedByLabel
	ManagedBy         = planfile.ManagedBy
	AppliedAnnotation = planfile.AppliedAnnotation
)

// The reasons why Read refuses a file.
var (
	ErrNotAPlan    = planfile.ErrNotAPlan
	ErrNewerFormat = planfile.ErrNewerFormat
	ErrDamaged     = planfile.ErrDamaged
)

// Read opens a plan file, and checks that it is whole and unedited.
func Read(path string) (*Plan, error) { return planfile.Read(path) }

// Parse is Read for the text of a plan file.
func Parse(text []byte) (*Plan, error) { return planfile.Parse(text) }

// LastApplied returns the form that was last applied to the object, if it remembers one.
func LastApplied(live metav1.Object) (Object, bool) { return planfile.LastApplied(live) }

// PhaseOf tells which phase gave one of our pools its form: Coexist, Cutover or Finalize.
func PhaseOf(pool *karpv1.NodePool) string { return planfile.PhaseOf(pool) }
