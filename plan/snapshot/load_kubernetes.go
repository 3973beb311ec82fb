package snapshot

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot/internal/dump"
)

type objectName struct{ namespace, name string }

func nameOf(o object) objectName { return objectName{o.GetNamespace(), o.GetName()} }

func (n objectName) compare(other objectName) int {
	return cmp.Or(cmp.Compare(n.namespace, other.namespace), cmp.Compare(n.name, other.name))
}

type loadedObject struct {
	object   object
	revision uint64
	file     string
}

const (
	notNeeded = "planning does not use them"
	// maxObjects is four times the pods that Kubernetes supports.
	maxObjects = 600_000
	// maxUntypedItems bounds the items held back until their list's kind is known.
	maxUntypedItems = 20_000
)

func (l *loader) addObject(o dump.Object, t dump.Type) error {
	k := findKind(t.APIVersion, t.Kind)
	if k == nil && isMisspelt(t) {
		return o.Fault(fmt.Sprintf("%.80q is not a Kubernetes type", t.APIVersion+" "+t.Kind), "Correct the spelling of its apiVersion and kind")
	}
	if k == nil {
		l.skip(o.File, fmt.Sprintf("%.80s %.80s", t.APIVersion, t.Kind), notNeeded)
		return nil
	}
	if k.names != nil {
		var named metav1.PartialObjectMetadata
		if json.Unmarshal(o.JSON, &named) == nil && !k.keeps(named.Name) {
			l.skip(o.File, t.APIVersion+" "+t.Kind, notNeeded)
			return nil
		}
	}
	decoded := k.empty()
	if err := o.Decode(t.Kind, decoded); err != nil {
		return err
	}
	if err := l.completeName(k, decoded, o); err != nil {
		return err
	}
	if o.FromYAML && lacksContainers(decoded) {
		return o.Fault("this "+t.Kind+" has no containers, so the file may be truncated", "Save it again")
	}
	if t.APIVersion != k.GroupVersion().String() {
		upgrade(decoded, t.APIVersion)
	}
	if err := l.identity.noteObject(k, decoded, o); err != nil {
		return err
	}
	// A manifest has no revision, so an object saved from the cluster outranks it.
	revision, _ := strconv.ParseUint(decoded.GetResourceVersion(), 10, 64)
	if revision == 0 && decoded.GetUID() != "" {
		revision = 1
	}
	decoded.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	l.trimmer.Object(decoded)
	l.keepNewest(k, loadedObject{decoded, revision, o.File})
	if l.kept.Load() > maxObjects {
		return o.Fault(fmt.Sprintf("the input is beyond the limit of %d Kubernetes objects", maxObjects), "Leave out finished Jobs and old ReplicaSets")
	}
	return nil
}

var typeName = regexp.MustCompile(`^([a-z0-9.-]+/)?[a-z0-9]+ [A-Z][A-Za-z0-9-]*$`)

// isMisspelt keeps a workload with a slip in its type from passing as a kind that planning does not use.
func isMisspelt(t dump.Type) bool {
	return !typeName.MatchString(t.APIVersion+" "+t.Kind) || slices.ContainsFunc(kinds, func(k *kind) bool {
		return strings.EqualFold(k.Kind, t.Kind) && (t.APIVersion == "v1" || t.APIVersion == k.GroupVersion().String())
	})
}

// lacksContainers is about objects saved from a cluster. A patch need have none.
func lacksContainers(decoded object) bool {
	var spec *corev1.PodSpec
	switch o := decoded.(type) {
	case *corev1.Pod:
		spec = &o.Spec
	case *appsv1.Deployment:
		spec = &o.Spec.Template.Spec
	case *appsv1.StatefulSet:
		spec = &o.Spec.Template.Spec
	case *appsv1.DaemonSet:
		spec = &o.Spec.Template.Spec
	}
	return spec != nil && len(spec.Containers) == 0 && !decoded.GetCreationTimestamp().Time.IsZero()
}

func (l *loader) completeName(k *kind, decoded object, o dump.Object) error {
	decoded.SetName(cmp.Or(decoded.GetName(), strings.TrimSuffix(decoded.GetGenerateName(), "-")))
	if k.is(namespaced) {
		decoded.SetNamespace(cmp.Or(decoded.GetNamespace(), metav1.NamespaceDefault))
	} else {
		decoded.SetNamespace("")
	}
	if decoded.GetName() == "" {
		return o.Fault("this "+k.Kind+" has no metadata.name, so the file may be truncated", "Save it again, or add the name")
	}
	for _, name := range []string{decoded.GetName(), decoded.GetNamespace()} {
		if strings.ContainsAny(name, "{$<") && l.unrendered == nil {
			l.unrendered = o.Fault(fmt.Sprintf("this is an unrendered template: %.60q is not a name", name), "Render it first (helm template, envsubst)")
		}
	}
	return nil
}

func (l *loader) keepNewest(k *kind, next loadedObject) {
	l.recognized = true
	if l.objects[k] == nil {
		l.objects[k] = map[objectName]loadedObject{}
	}
	name := nameOf(next.object)
	if other, repeated := l.objects[k][name]; repeated {
		if other.revision > next.revision {
			next, other = other, next
		}
		if !equality.Semantic.DeepEqual(next.object, other.object) {
			l.skip(other.file, k.GroupVersion().String()+" "+k.Kind, supersededBy(next.file))
		}
	} else {
		l.kept.Add(1)
	}
	l.objects[k][name] = next
}

func supersededBy(file string) string { return "a differing copy in " + file + " is used" }

// upgrade gives an object of an older apiVersion the meaning it had there.
func upgrade(decoded object, apiVersion string) {
	// The beta workloads took their selector from the template.
	defaultSelector := func(selector **metav1.LabelSelector, labels map[string]string) {
		if *selector == nil && len(labels) > 0 {
			*selector = &metav1.LabelSelector{MatchLabels: labels}
		}
	}
	switch o := decoded.(type) {
	case *appsv1.Deployment:
		defaultSelector(&o.Spec.Selector, o.Spec.Template.Labels)
	case *appsv1.ReplicaSet:
		defaultSelector(&o.Spec.Selector, o.Spec.Template.Labels)
	case *appsv1.StatefulSet:
		defaultSelector(&o.Spec.Selector, o.Spec.Template.Labels)
		if apiVersion == "apps/v1beta1" {
			o.Spec.UpdateStrategy.Type = cmp.Or(o.Spec.UpdateStrategy.Type, appsv1.OnDeleteStatefulSetStrategyType)
		}
	case *appsv1.DaemonSet:
		defaultSelector(&o.Spec.Selector, o.Spec.Template.Labels)
		if apiVersion == "extensions/v1beta1" {
			o.Spec.UpdateStrategy.Type = cmp.Or(o.Spec.UpdateStrategy.Type, appsv1.OnDeleteDaemonSetStrategyType)
		}
	case *policyv1.PodDisruptionBudget:
		// An empty selector matched no pod in v1beta1, and matches all of them in v1.
		if s := o.Spec.Selector; s != nil && len(s.MatchLabels)+len(s.MatchExpressions) == 0 {
			o.Spec.Selector = nil
		}
	case *autoscalingv2.HorizontalPodAutoscaler:
		// Metrics had another shape, and planning needs only the target and the bounds.
		if apiVersion == "autoscaling/v2beta1" {
			o.Spec.Metrics, o.Status.CurrentMetrics = nil, nil
		}
	}
}

// addUntypedItem takes an item as the API server lists it: its type is the list's.
func (l *loader) addUntypedItem(o dump.Object) error {
	if list := o.Document; list.APIVersion != "" && list.Kind != "" {
		if list.Kind == "List" {
			return l.addUnlabelled(o, dump.Type{})
		}
		return l.addObject(o, dump.Type{APIVersion: list.APIVersion, Kind: strings.TrimSuffix(list.Kind, "List")})
	}
	if l.untyped = append(l.untyped, o); len(l.untyped) > maxUntypedItems {
		return o.Fault(fmt.Sprintf("more than the limit of %d items come before their kind", maxUntypedItems), "Save the list with kubectl get -o json")
	}
	return nil
}

func (l *loader) endList(o dump.Object, list dump.Type) error {
	items := l.untyped
	l.untyped, l.recognized = nil, true
	for _, item := range items {
		item.Document = dump.Type{APIVersion: cmp.Or(list.APIVersion, "v1"), Kind: list.Kind}
		if err := l.addUntypedItem(item); err != nil {
			return err
		}
	}
	var rest metav1.List
	if err := o.Decode(list.Kind, &rest); err != nil {
		return err
	}
	if rest.Continue != "" {
		l.skip(o.File, "", morePages)
	}
	return nil
}

const morePages = "it holds one page of a longer list; the rest is missing unless it was saved too"

// addNestedList reads a List that is an item of another.
func (l *loader) addNestedList(o dump.Object) error {
	const maxNesting = 8
	if l.nesting++; l.nesting > maxNesting {
		return o.Fault(fmt.Sprintf("Lists nest beyond the limit of %d levels", maxNesting), "Check that it is the right file")
	}
	defer func() { l.nesting-- }()
	return o.Split(l)
}
