package cluster

import (
	"bytes"
	"slices"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

var (
	containersPath = fieldpath.MakePathOrDie("spec", "template", "spec", "containers")
	pinPath        = fieldpath.MakePathOrDie("spec", "template", "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
)

// ManagesFields reports whether we are among the object's field managers.
func ManagesFields(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), isOurEntry)
}

func isOurEntry(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == plan.ManagedBy }

// handBack takes us out of a controller's field managers, since a server-side apply fails on a field that another manager
// has changed. A field goes back to whoever had applied it before, so that it is still removed when they stop applying it.
func handBack(object Object, before []metav1.ManagedFieldsEntry) {
	mine, others := lo.FilterReject(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry, _ int) bool { return isOurEntry(entry) })
	if len(mine) == 0 {
		return
	}
	ours := fieldsOf(mine...)
	give := func(to int, fields *fieldpath.Set) {
		if text, err := fieldsOf(others[to]).Union(fields).ToJSON(); err == nil && !fields.Empty() {
			others[to].FieldsV1, ours = &metav1.FieldsV1{Raw: text}, ours.Difference(fields)
		}
	}
	for i, entry := range others {
		give(i, ours.Intersection(fieldsOf(lo.Filter(before, func(was metav1.ManagedFieldsEntry, _ int) bool {
			return was.Manager == entry.Manager && was.Operation == entry.Operation && was.Operation == metav1.ManagedFieldsOperationApply
		})...)))
	}
	// A pin goes to whoever deploys the workload, so that the apply which drops its toleration removes it too.
	if len(others) > 0 && ours.Has(pinPath) && workload.Pin.In(workload.TemplateOf(object)) {
		_, deployer := lo.MaxIndexBy(others, func(a, b metav1.ManagedFieldsEntry) bool { return containerFields(a) > containerFields(b) })
		give(deployer, fieldpath.NewSet(pinPath))
	}
	if len(others) == 0 {
		// The API server takes an empty list for no change, and one empty entry for none.
		others = []metav1.ManagedFieldsEntry{{}}
	}
	object.SetManagedFields(others)
}

func fieldsOf(entries ...metav1.ManagedFieldsEntry) *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, entry := range entries {
		if fields := fieldpath.NewSet(); entry.FieldsV1 != nil && fields.FromJSON(bytes.NewReader(entry.FieldsV1.Raw)) == nil {
			all = all.Union(fields)
		}
	}
	return all
}

// containerFields counts the fields of the pod's containers that the entry manages.
func containerFields(entry metav1.ManagedFieldsEntry) int {
	fields := fieldsOf(entry)
	for _, element := range containersPath {
		fields = fields.WithPrefix(element)
	}
	return fields.Size()
}
