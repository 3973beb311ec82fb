package simulation

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strconv"
	"sync"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/samber/lo"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// kinds has Karpenter's too, since its packages add them to client-go's scheme.
var kinds = sync.OnceValue(func() map[schema.GroupVersionResource]schema.GroupVersionKind {
	byResource := map[schema.GroupVersionResource]schema.GroupVersionKind{}
	for kind := range scheme.Scheme.AllKnownTypes() {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		byResource[resource] = kind
	}
	return byResource
})

// apiServer answers one of an operator's two clients.
type apiServer struct {
	*Operator
	dynamic bool
}

func (s apiServer) serve(client *clienttesting.Fake) {
	client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		answer, err := call(s.Operator, s.writeOf(action), func() (runtime.Object, error) { return s.answer(action) })
		return true, answer, err
	})
	client.PrependWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		asked, _ := action.(clienttesting.WatchAction)
		events, err := call(s.Operator, "", func() (watch.Interface, error) {
			return s.cluster.watch(kinds()[action.GetResource()].Kind, asked.GetWatchRestrictions().ResourceVersion, s.show), nil
		})
		return true, events, err
	})
}

func (s apiServer) show(r *record) runtime.Object {
	if s.dynamic {
		return r.loose()
	}
	return r.object
}

// target returns the name that the action is about, and whether it stores anything.
func target(action clienttesting.Action) (name string, stores bool) {
	nameOf := func(o runtime.Object) string { return lo.Must(meta.Accessor(o)).GetName() }
	switch action := action.(type) {
	case clienttesting.GetActionImpl:
		return action.Name, false
	case clienttesting.CreateActionImpl:
		return nameOf(action.Object), len(action.CreateOptions.DryRun) == 0 && action.Resource.Group != authorizationv1.GroupName
	case clienttesting.UpdateActionImpl:
		return nameOf(action.Object), len(action.UpdateOptions.DryRun) == 0
	case clienttesting.PatchActionImpl:
		return action.Name, len(action.PatchOptions.DryRun) == 0
	case clienttesting.DeleteActionImpl:
		return action.Name, len(action.DeleteOptions.DryRun) == 0
	}
	return "", false
}

func (s apiServer) writeOf(action clienttesting.Action) string {
	name, stores := target(action)
	if update, ok := action.(clienttesting.UpdateActionImpl); !stores || ok && s.renews(update.Object) {
		return ""
	}
	return action.GetVerb() + " " + path.Join(action.GetResource().Resource, action.GetNamespace(), name, action.GetSubresource())
}

func (s apiServer) renews(sent runtime.Object) bool {
	lease, ok := sent.(*coordinationv1.Lease)
	if !ok {
		return false
	}
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	old := named[*coordinationv1.Lease](s.cluster, lease.Namespace, lease.Name)
	return old != nil && ptr.Equal(old.Spec.HolderIdentity, lease.Spec.HolderIdentity)
}

func (s apiServer) answer(action clienttesting.Action) (runtime.Object, error) {
	c, kind, resource := s.cluster, kinds()[action.GetResource()], action.GetResource().GroupResource()
	name, stores := target(action)
	old := c.find(kind.Kind, action.GetNamespace(), name)
	if old == nil && action.GetVerb() != "list" && (action.GetVerb() != "create" || action.GetSubresource() != "") {
		return nil, apierrors.NewNotFound(resource, name)
	}
	var next object
	var err error
	switch action := action.(type) {
	case clienttesting.GetActionImpl:
		return s.show(old).DeepCopyObject(), nil
	case clienttesting.ListActionImpl:
		return s.list(kind, action.Namespace)
	case clienttesting.DeleteActionImpl:
		if stores {
			c.delete(old.object, action.DeleteOptions.GracePeriodSeconds)
		}
		return nil, nil
	case clienttesting.CreateActionImpl:
		switch sent := action.Object.(type) {
		case *authorizationv1.SelfSubjectAccessReview:
			asked := sent.Spec.ResourceAttributes
			sent.Status.Allowed = !slices.Contains(s.Denied, asked.Verb+" "+path.Join(asked.Resource, asked.Subresource))
			return sent, nil
		case *policyv1.Eviction:
			return nil, c.evict(named[*corev1.Pod](c, action.Namespace, name), ptr.Deref(sent.DeleteOptions, metav1.DeleteOptions{}))
		}
		if old != nil {
			return nil, apierrors.NewAlreadyExists(resource, name)
		}
		next, err = typed(kind, action.Object)
	case clienttesting.UpdateActionImpl:
		next, err = typed(kind, action.Object)
	case clienttesting.PatchActionImpl:
		next, err = patched(kind, old, action)
	default:
		err = apierrors.NewMethodNotSupported(resource, action.GetVerb())
	}
	if err != nil {
		return nil, err
	}
	next.SetNamespace(action.GetNamespace())
	if err := c.admit(resource, old, next); err != nil {
		return nil, err
	}
	if !stores {
		return s.show(newRecord(next)), nil
	}
	return s.show(c.put(next)).DeepCopyObject(), nil
}

// list leaves label selectors to the fake clients, and field selectors unheeded.
func (s apiServer) list(kind schema.GroupVersionKind, namespace string) (runtime.Object, error) {
	var items []runtime.Object
	for _, r := range s.cluster.tables[kind.Kind] {
		if namespace == "" || r.GetNamespace() == namespace {
			items = append(items, s.show(r))
		}
	}
	var list runtime.Object = &unstructured.UnstructuredList{Object: map[string]any{}}
	if !s.dynamic {
		list = lo.Must(scheme.Scheme.New(kind.GroupVersion().WithKind(kind.Kind + "List")))
	}
	lo.Must(meta.ListAccessor(list)).SetResourceVersion(strconv.Itoa(len(s.cluster.history)))
	return list, meta.SetList(list, items)
}

func empty(kind schema.GroupVersionKind) object {
	o, _ := lo.Must(scheme.Scheme.New(kind)).(object)
	return o
}

func typed(kind schema.GroupVersionKind, sent runtime.Object) (object, error) {
	if loose, ok := sent.(*unstructured.Unstructured); ok {
		o := empty(kind)
		return o, runtime.DefaultUnstructuredConverter.FromUnstructured(loose.Object, o)
	}
	o, _ := sent.(object)
	return o, nil
}

func patched(kind schema.GroupVersionKind, old *record, action clienttesting.PatchActionImpl) (object, error) {
	text, err := json.Marshal(old.object)
	if err != nil {
		return nil, err
	}
	next := empty(kind)
	if action.PatchType == types.StrategicMergePatchType {
		text, err = strategicpatch.StrategicMergePatch(text, action.Patch, next)
	} else {
		text, err = jsonpatch.MergePatch(text, action.Patch)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return next, json.Unmarshal(text, next)
}

// admit refuses what the API server would, and counts the generation.
func (c *Cluster) admit(resource schema.GroupResource, old *record, next object) error {
	if namespace := next.GetNamespace(); namespace != "" && named[*corev1.Namespace](c, "", namespace) == nil {
		return apierrors.NewNotFound(corev1.Resource("namespaces"), namespace)
	}
	if config, ok := next.(*corev1.ConfigMap); ok {
		if size := lo.SumBy(lo.Values(config.Data), func(text string) int { return len(text) }); size > corev1.MaxSecretSize {
			return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("ConfigMap %s has %d bytes", config.Name, size))
		}
	}
	if old == nil {
		return nil
	}
	if version := next.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
		return apierrors.NewConflict(resource, next.GetName(), errors.New("the object has been modified"))
	}
	spec := func(o object) reflect.Value { return reflect.ValueOf(o).Elem().FieldByName("Spec") }
	next.SetGeneration(old.GetGeneration())
	if spec(next).IsValid() && !equality.Semantic.DeepEqual(spec(old.object).Interface(), spec(next).Interface()) {
		next.SetGeneration(old.GetGeneration() + 1)
	}
	return nil
}

func (c *Cluster) delete(o object, grace *int64) {
	switch o := o.(type) {
	case *corev1.Pod:
		c.deletePod(o, grace)
	case *karpv1.NodeClaim, *awsv1.EC2NodeClass:
		// Karpenter has a finalizer on these.
		if o.GetDeletionTimestamp() == nil {
			edit(c, o, func(o object) { o.SetDeletionTimestamp(ptr.To(metav1.Now())) })
		}
	default:
		c.remove(o)
	}
}
