package simulation

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

type object interface {
	metav1.Object
	runtime.Object
}

// record is one version of an object.
type record struct {
	object
	// loose is the object as the dynamic client gives it.
	loose func() *unstructured.Unstructured
}

type change struct {
	*record
	event watch.EventType
	at    time.Time
}

func copyOf[T object](o T) T {
	copied, _ := o.DeepCopyObject().(T)
	return copied
}

func kindOf(o object) string { return reflect.TypeOf(o).Elem().Name() }

// all returns the objects of one kind, oldest first. They must not be changed.
func all[T object](c *Cluster) []T {
	table := c.tables[reflect.TypeFor[T]().Elem().Name()]
	objects := make([]T, len(table))
	for i, r := range table {
		objects[i], _ = r.object.(T)
	}
	return objects
}

// named returns an object, or nil.
func named[T object](c *Cluster, namespace, name string) (found T) {
	if r := c.find(reflect.TypeFor[T]().Elem().Name(), namespace, name); r != nil {
		found, _ = r.object.(T)
	}
	return found
}

// edit stores a changed copy of the object.
func edit[T object](c *Cluster, o T, change func(T)) T {
	o = copyOf(o)
	change(o)
	c.put(o)
	return o
}

func (c *Cluster) find(kind, namespace, name string) *record {
	for _, r := range c.tables[kind] {
		if r.GetName() == name && r.GetNamespace() == namespace {
			return r
		}
	}
	return nil
}

// unique returns a suffix that no other name or id has.
func (c *Cluster) unique() string {
	c.serial++
	return fmt.Sprintf("%05d", c.serial)
}

// put takes the object over and stores it.
func (c *Cluster) put(o object) *record {
	if c.find(kindOf(o), o.GetNamespace(), o.GetName()) != nil {
		return c.stamp(o, watch.Modified)
	}
	if o.GetUID() == "" {
		o.SetUID(types.UID("uid-" + c.unique()))
		o.SetCreationTimestamp(metav1.Now())
		o.SetGeneration(1)
	}
	return c.stamp(o, watch.Added)
}

func (c *Cluster) remove(o object) { c.stamp(copyOf(o), watch.Deleted) }

func (c *Cluster) stamp(o object, event watch.EventType) *record {
	o.SetResourceVersion(strconv.Itoa(len(c.history) + 1))
	r := newRecord(o)
	c.commit(change{r, event, time.Now()})
	return r
}

func newRecord(o object) *record {
	return &record{o, sync.OnceValue(func() *unstructured.Unstructured {
		loose := &unstructured.Unstructured{}
		lo.Must0(json.Unmarshal(lo.Must(json.Marshal(o)), &loose.Object))
		kinds, _ := lo.Must2(scheme.Scheme.ObjectKinds(o))
		loose.SetGroupVersionKind(kinds[0])
		return loose
	})}
}

func (c *Cluster) commit(made change) {
	c.history = append(c.history, made)
	kind := kindOf(made.object)
	table := c.tables[kind]
	switch at := slices.Index(table, c.find(kind, made.GetNamespace(), made.GetName())); made.event {
	case watch.Added:
		c.tables[kind] = append(table, made.record)
	case watch.Modified:
		table[at] = made.record
	default:
		c.tables[kind] = slices.Delete(table, at, at+1)
	}
	for _, s := range c.watches[kind] {
		select {
		case s.news <- struct{}{}:
		default:
		}
	}
}

// stream is one watch. It reads from the history, so it never overflows.
type stream struct {
	*watch.ProxyWatcher
	news chan struct{}
}

func (c *Cluster) watch(kind, since string, show func(*record) runtime.Object) watch.Interface {
	events := make(chan watch.Event)
	s := &stream{watch.NewProxyWatcher(events), make(chan struct{}, 1)}
	c.watches[kind] = append(c.watches[kind], s)
	sent, _ := strconv.Atoi(since) // With no version it begins at the beginning.
	go func() {
		for {
			c.mu.Lock()
			unsent := c.history[sent:]
			c.mu.Unlock()
			sent += len(unsent)
			for _, made := range unsent {
				if kindOf(made.object) != kind {
					continue
				}
				select {
				case events <- watch.Event{Type: made.event, Object: show(made.record)}:
				case <-s.StopChan():
					return
				}
			}
			select {
			case <-s.news:
			case <-s.StopChan():
				return
			}
		}
	}()
	return s
}
