package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const (
	formatVersion = "karpenter-migrate/v2"
	// pageBytes leaves room under a ConfigMap's 1 MiB for the header, and for the record that crosses it.
	pageBytes = 384 << 10
	// recordOverhead is the JSON around a record's values.
	recordOverhead = 60
)

// page is one ConfigMap of the journal. The first also holds the header.
type page struct {
	stored  *corev1.ConfigMap
	records map[key]Record
	size    int
	dirty   bool
}

func (p *page) put(record Record) {
	p.remove(record.key())
	p.records[record.key()] = record
	p.size += sizeOf(record)
}

func (p *page) remove(k key) {
	if old, found := p.records[k]; found {
		p.size -= sizeOf(old)
		delete(p.records, k)
	}
	p.dirty = true
}

func sizeOf(r Record) int {
	return len(r.Kind) + len(r.Subject) + len(r.Phase) + len(r.Data) + recordOverhead
}

func pageName(i int) string { return fmt.Sprintf("journal-%d", i) }

func (j *Journal) pageWithRoom() *page {
	for _, p := range j.pages {
		if p.size < pageBytes {
			return p
		}
	}
	j.pages = append(j.pages, &page{records: map[key]Record{}})
	return j.pages[len(j.pages)-1]
}

// Open reads the cluster's journal. With none there it is empty, and nothing is written.
func Open(ctx context.Context, c *cluster.Cluster) (*Journal, error) {
	list, err := cluster.Fetch(ctx, func(ctx context.Context) (*corev1.ConfigMapList, error) {
		return c.Kube.CoreV1().ConfigMaps(plan.Namespace).List(ctx, metav1.ListOptions{
			LabelSelector: plan.ManagedByLabel + "=" + plan.ManagedBy,
		})
	})
	if err != nil {
		return nil, fmt.Errorf("reading the journal: %w", err)
	}
	j := Empty()
	j.cluster = c
	stored := pagesAmong(list.Items)
	if len(stored) == 0 {
		return j, nil
	}
	// A run may have stopped between adding a page and counting it in the header.
	for i := 0; i < max(j.Pages, 1) || stored[pageName(i)] != nil; i++ {
		if stored[pageName(i)] == nil {
			return nil, fmt.Errorf("the journal lacks its ConfigMap %s/%s; restore it from a backup", plan.Namespace, pageName(i))
		}
		if err := j.load(i, stored[pageName(i)]); err != nil {
			return nil, fmt.Errorf("the journal's ConfigMap %s/%s: %w", plan.Namespace, pageName(i), err)
		}
	}
	return j, nil
}

var laterPage = regexp.MustCompile(`^journal-[1-9][0-9]*$`)

// pagesAmong returns the pages by name. A backup of a page keeps its labels, and one of the first its header.
func pagesAmong(items []corev1.ConfigMap) map[string]*corev1.ConfigMap {
	pages := map[string]*corev1.ConfigMap{}
	for i, item := range items {
		if item.Name == pageName(0) || laterPage.MatchString(item.Name) && item.Data["header"] == "" {
			pages[item.Name] = &items[i]
		}
	}
	return pages
}

// Empty returns the journal of a migration that has not begun. It cannot be written.
func Empty() *Journal {
	return &Journal{
		Header: Header{APIVersion: formatVersion},
		pages:  []*page{{records: map[key]Record{}}}, pageOf: map[key]*page{},
	}
}

func (j *Journal) load(i int, stored *corev1.ConfigMap) error {
	if i == 0 {
		if err := j.loadHeader([]byte(stored.Data["header"])); err != nil {
			return err
		}
		j.pages = nil
	}
	var records []Record
	if err := json.Unmarshal([]byte(stored.Data["records"]), &records); err != nil {
		return fmt.Errorf("its records are damaged: %w", err)
	}
	p := &page{stored: stored, records: map[key]Record{}}
	for _, record := range records {
		p.put(record)
		j.pageOf[record.key()] = p
	}
	p.dirty = false
	j.pages = append(j.pages, p)
	return nil
}

func (j *Journal) loadHeader(text []byte) error {
	// The version comes first, since the other fields of a newer header need not decode.
	err := json.Unmarshal(text, &j.Header)
	switch {
	case j.APIVersion == formatV1 && err == nil:
		err = j.convertV1(text)
	case j.APIVersion != formatV1 && j.APIVersion != formatVersion:
		return fmt.Errorf("its format is %q, which a newer karpenter-migrate wrote; upgrade this one", j.APIVersion)
	}
	if err != nil {
		return fmt.Errorf("its header is damaged: %w", err)
	}
	return nil
}

func (j *Journal) flush(ctx context.Context) error {
	for i, p := range j.pages {
		if !p.dirty {
			continue
		}
		records, err := json.Marshal(slices.SortedFunc(maps.Values(p.records), compareRecords))
		if err != nil {
			return err
		}
		data := map[string]string{"records": string(records)}
		if i == 0 {
			header, err := json.Marshal(j.Header)
			if err != nil {
				return err
			}
			data["header"] = string(header)
		}
		if p.stored == nil || !maps.Equal(p.stored.Data, data) {
			if err := j.cluster.Write(ctx, func(ctx context.Context) error { return j.store(ctx, i, data) }); err != nil {
				return fmt.Errorf("writing the journal: %w", err)
			}
		}
		p.dirty = false
	}
	if len(j.pages) > max(j.Pages, 1) {
		return j.Update(ctx, func(h *Header) { h.Pages = len(j.pages) })
	}
	return nil
}

func (j *Journal) store(ctx context.Context, i int, data map[string]string) error {
	p, api := j.pages[i], j.cluster.Kube.CoreV1().ConfigMaps(plan.Namespace)
	var stored *corev1.ConfigMap
	var err error
	if p.stored == nil {
		stored, err = api.Create(ctx, &corev1.ConfigMap{ObjectMeta: ourMeta(pageName(i)), Data: data}, metav1.CreateOptions{})
	} else {
		next := p.stored.DeepCopy()
		next.Data = data
		stored, err = api.Update(ctx, next, metav1.UpdateOptions{})
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		conflict := err
		if stored, err = api.Get(ctx, pageName(i), metav1.GetOptions{}); err != nil {
			return err
		}
		switch {
		case maps.Equal(stored.Data, data):
			// An earlier try went through, and its reply was lost.
		case p.stored != nil && maps.Equal(stored.Data, p.stored.Data):
			p.stored = stored
			return conflict
		default:
			return errors.New("someone else has changed it during this run; run the command again")
		}
	}
	if err == nil {
		p.stored = stored
	}
	return err
}

func ourMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{plan.ManagedByLabel: plan.ManagedBy}}
}
