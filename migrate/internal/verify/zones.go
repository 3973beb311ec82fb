package verify

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/spread"
	"github.com/karpentermigrate/karpenter-migrate/plan/verification"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// replicaSet is pods that should outlast a zone together: a workload's, or those of an operator's sets under one PDB.
type replicaSet struct {
	ref  workload.Ref
	pods []*corev1.Pod
	// of is the workload, or one of the sets.
	of *workload.Workload
}

func (o *observation) replicaSets() (all []replicaSet) {
	for _, w := range o.serving {
		switch u := w.Units()[0]; {
		case w.PerNode():
		case u.Ref != w.Ref && u.Ref.Kind != workload.ReplicaSet:
			// The PDB's unit has them all, and its name does not change when a set is added.
			all = append(all, replicaSet{u.Ref, u.Pods, w})
		default:
			all = append(all, replicaSet{w.Ref, w.Pods, w})
		}
	}
	return lo.UniqBy(all, func(set replicaSet) workload.Ref { return set.ref })
}

func (o *observation) zoneNames(pods []*corev1.Pod) (names sets.Set[string], placed int) {
	names = sets.New[string]()
	for _, pod := range where(pods, isLive) {
		if node := o.view.Node(pod.Spec.NodeName); node != nil && node.Labels[corev1.LabelTopologyZone] != "" {
			names.Insert(node.Labels[corev1.LabelTopologyZone])
			placed++
		}
	}
	return names, placed
}

func (o *observation) zones(set replicaSet) zones {
	names, placed := o.zoneNames(set.pods)
	return zones{Zones: names.Len(), Pods: placed, Release: releaseOf(set.of)}
}

// releaseOf digests what a deploy or a restart changes, and none of our edits do.
func releaseOf(w *workload.Workload) string {
	if w.Object == nil {
		return ""
	}
	template := w.Template.DeepCopy()
	workload.DoNotDisrupt.Revert(template)
	workload.Roll.Revert(template)
	containers := lo.Must(json.Marshal(slices.Concat(template.Spec.InitContainers, template.Spec.Containers)))
	return digest(template.Labels, template.Annotations, containers)
}

// hadChoice reports whether the pools or groups that the pods run on have ready nodes in several zones.
func (o *observation) hadChoice(pods []*corev1.Pod) bool {
	sites, names := sets.New[string](), sets.New[string]()
	for _, pod := range pods {
		if node := o.view.Node(pod.Spec.NodeName); node != nil {
			sites.Insert(o.siteOf(node))
		}
	}
	for _, node := range o.upNodes() {
		if sites.Has(o.siteOf(node)) && !node.Spec.Unschedulable {
			names.Insert(node.Labels[corev1.LabelTopologyZone])
		}
	}
	return names.Delete("").Len() > 1
}

func (c *comparison) spreads() verification.Check {
	k, kept, wide := c.needingBaseline("zones"), 0, 0
	for _, set := range c.replicaSets() {
		was := c.before.Spreads[set.ref]
		if !c.compared {
			// Every release has noted this much before the first pod moved.
			was.Zones = spread.Zones(c.run.Journal, set.ref)
		}
		if was.Zones < 2 {
			continue
		}
		wide++
		names, placed := c.zoneNames(set.pods)
		if names.Len() >= min(was.Zones, placed) {
			kept++
			continue
		}
		what := fmt.Sprintf("its %d pods run in %s, and it ran in %d zones", placed, wording.List(sets.List(names)), was.Zones)
		unsettled := slices.ContainsFunc(set.pods, func(pod *corev1.Pod) bool { return !isLive(pod) || pod.Spec.NodeName == "" })
		switch {
		case unsettled || rollout.Rolling(set.of) && !set.of.Stateful() || len(set.of.Units()) > 1:
			k.note(set.ref, "%s; pods are being replaced, so it is too early to tell", what)
		case placed < was.Pods:
			k.note(set.ref, "%s; it has been scaled down", what)
		case names.Len() > 1 && !set.of.Stateful():
			k.note(set.ref, "%s; it still outlasts the loss of one", what)
		case !set.of.Stateful() && was.Release != "" && was.Release != releaseOf(set.of) && c.hadChoice(set.pods):
			k.note(set.ref, "%s; it has been deployed since, and nothing spreads it over the zones that its nodes are in", what)
		default:
			k.worse(set.ref, "give it a topology spread constraint over "+corev1.LabelTopologyZone+", and restart it", "%s", what)
			k.Items[len(k.Items)-1].ByChance = !set.of.Stateful() && c.hadChoice(set.pods)
		}
	}
	summary := fmt.Sprintf("%d of %s in as many zones", kept, wording.Count(wide, "multi-zone workload"))
	return k.summed(lo.Ternary(c.compared || wide > 0, summary, ""), c.beside(""))
}
