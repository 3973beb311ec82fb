package journal_test

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// locked runs the test with the lock of an empty cluster, whose API server refuses a ConfigMap over 1 MiB.
func locked(t *testing.T, test func(*testing.T, *cluster.Cluster)) {
	synctest.Test(t, func(t *testing.T) {
		simulated := simulation.Load(lo.Must(fixtures.NewCluster("empty").Snapshot()))
		defer simulated.Close()
		kube := simulated.Connect().Kube
		lock := lo.Must(journal.Acquire(t.Context(), kube, "test"))
		defer lock.Release(context.Background())
		test(t, &cluster.Cluster{Kube: kube, Fence: lock.Fence})
	})
}

// shifted returns the records of workloads that have long names and an affinity of their own.
func shifted(from, to int) (records []journal.Record) {
	affinity := corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": "checkout"}},
	}}}}
	for i := from; i < to; i++ {
		subject := fmt.Sprintf("Deployment/%s/checkout-%05d", strings.Repeat("n", 63), i)
		records = append(records,
			lo.Must(journal.NewRecord("template/pin", subject, "shift-2", map[string]any{"affinity": affinity})),
			lo.Must(journal.NewRecord("template/tolerate", subject, "shift-2", struct{}{})))
	}
	return records
}

func TestTenThousandWorkloadsFit(t *testing.T) {
	locked(t, func(t *testing.T, c *cluster.Cluster) {
		const workloads, batch = 10_000, 500
		j := lo.Must(journal.Open(t.Context(), c))
		for from := 0; from < workloads; from += batch {
			lo.Must0(j.Add(t.Context(), shifted(from, from+batch)...))
		}
		total := 0
		for _, page := range lo.Must(c.Kube.CoreV1().ConfigMaps(plan.Namespace).List(t.Context(), metav1.ListOptions{})).Items {
			if total += page.Size(); page.Size() >= 1<<20 {
				t.Errorf("%s has %d bytes", page.Name, page.Size())
			}
		}
		if total < 4<<20 {
			t.Errorf("the journal has only %d bytes, too few to show that it outgrows one object", total)
		}

		j = lo.Must(journal.Open(t.Context(), c))
		if got := lo.Interleave(j.Records("template/pin"), j.Records("template/tolerate")); !reflect.DeepEqual(got, shifted(0, workloads)) {
			t.Fatalf("the %d records read back are not those written", len(got))
		}
		lo.Must0(j.Remove(t.Context(), shifted(1, workloads)...))
		if left := lo.Must(journal.Open(t.Context(), c)).Records("template/pin"); !reflect.DeepEqual(left, shifted(0, 1)[:1]) {
			t.Errorf("%d records are left, and only the first should be", len(left))
		}
	})
}

func TestALostLastPageIsNoticed(t *testing.T) {
	locked(t, func(t *testing.T, c *cluster.Cluster) {
		j := lo.Must(journal.Open(t.Context(), c))
		lo.Must0(j.Add(t.Context(), shifted(0, 1000)...))
		last := fmt.Sprint("journal-", j.Pages-1)
		lo.Must0(c.Kube.CoreV1().ConfigMaps(plan.Namespace).Delete(t.Context(), last, metav1.DeleteOptions{}))
		if _, err := journal.Open(t.Context(), c); err == nil || !strings.Contains(err.Error(), "lacks its ConfigMap karpenter-migrate/"+last) {
			t.Errorf("without %s it opened with %v", last, err)
		}
	})
}

func TestABackupOfAPageIsPassedOver(t *testing.T) {
	locked(t, func(t *testing.T, c *cluster.Cluster) {
		j, pages := lo.Must(journal.Open(t.Context(), c)), c.Kube.CoreV1().ConfigMaps(plan.Namespace)
		lo.Must0(j.Add(t.Context(), shifted(0, 1000)...))
		for name, of := range map[string]string{
			"journal-0-backup": "journal-0", "saved": "journal-1", "journal-20260101": "journal-1", fmt.Sprint("journal-", j.Pages): "journal-0",
		} {
			page := lo.Must(pages.Get(t.Context(), of, metav1.GetOptions{}))
			backup := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: page.Labels}, Data: page.Data}
			lo.Must(pages.Create(t.Context(), backup, metav1.CreateOptions{}))
		}
		lo.Must0(j.Remove(t.Context(), shifted(1, 1000)...))
		if left := lo.Must(journal.Open(t.Context(), c)).Records("template/pin"); len(left) != 1 {
			t.Errorf("%d records are read, and the journal itself has 1", len(left))
		}

		lo.Must0(pages.Delete(t.Context(), "journal-1", metav1.DeleteOptions{}))
		if _, err := journal.Open(t.Context(), c); err == nil || !strings.Contains(err.Error(), "lacks its ConfigMap karpenter-migrate/journal-1;") {
			t.Errorf("a backup does not stand in for its page, and it opened with %v", err)
		}
	})
}

func TestTheFirstRecordOfAChangeStands(t *testing.T) {
	locked(t, func(t *testing.T, c *cluster.Cluster) {
		for _, minimum := range []int{3, 0} {
			lo.Must0(lo.Must(journal.Open(t.Context(), c)).Note(t.Context(), "group", "web", "drain", minimum))
		}
		if record, _ := lo.Must(journal.Open(t.Context(), c)).Get("group", "web"); string(record.Data) != "3" {
			t.Errorf("the record holds %s", record.Data)
		}
	})
}

func TestAJournalThatCannotBeTrustedIsRefused(t *testing.T) {
	for says, damage := range map[string]func(*corev1.ConfigMap){
		`its format is "karpenter-migrate/v3", which a newer karpenter-migrate wrote`: func(page *corev1.ConfigMap) {
			page.Data["header"] = `{"apiVersion":"karpenter-migrate/v3","rounds":{}}`
		},
		"journal-0: its header is damaged":                func(page *corev1.ConfigMap) { page.Data["header"] = "{" },
		"journal-0: its records are damaged":              func(page *corev1.ConfigMap) { page.Data["records"] = page.Data["records"][:100] },
		"lacks its ConfigMap karpenter-migrate/journal-0": func(page *corev1.ConfigMap) { page.Labels = nil },
	} {
		locked(t, func(t *testing.T, c *cluster.Cluster) {
			lo.Must0(lo.Must(journal.Open(t.Context(), c)).Add(t.Context(), shifted(0, 1000)...))
			pages := c.Kube.CoreV1().ConfigMaps(plan.Namespace)
			page := lo.Must(pages.Get(t.Context(), "journal-0", metav1.GetOptions{}))
			damage(page)
			lo.Must(pages.Update(t.Context(), page, metav1.UpdateOptions{}))
			if _, err := journal.Open(t.Context(), c); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v, want %q", err, says)
			}
		})
	}
}
