package snapshot_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

const anyLine = -1

func wantFault(t *testing.T, err error, line int, text string) {
	t.Helper()
	fault, ok := errors.AsType[*snapshot.InputError](err)
	if !ok || line != anyLine && fault.Line != line || !strings.Contains(fault.Error(), text) || fault.Fix == "" {
		t.Errorf("got %.300v, want an input error with a fix at line %d that says %q", err, line, text)
	}
}

func TestBadInputNamesItsPlaceAndCause(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n"
	node := func(region string) string {
		return "apiVersion: v1\nkind: Node\nmetadata: {name: a, labels: {topology.kubernetes.io/region: " + region + "}}"
	}
	system := func(uid string) string {
		return "apiVersion: v1\nkind: Namespace\nmetadata: {name: kube-system, uid: " + uid + "}"
	}
	aliases := "kind: Pod\na0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		aliases += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for name, test := range map[string]struct {
		files []string
		line  int
		text  string
	}{
		"AWS table":           {[]string{"------------------\n|  DescribeNodegroup |\n"}, 1, "--output table"},
		"AWS text":            {[]string{"NODEGROUP\tAL2_x86_64\tON_DEMAND\n"}, 1, "--output text"},
		"kubectl table":       {[]string{"NAME   READY   STATUS\na   1/1   Running\n"}, 1, "kubectl table"},
		"kubectl describe":    {[]string{"Name:         a\nNamespace:    b\n"}, 1, "kubectl describe"},
		"saved error":         {[]string{"\nAn error occurred (AccessDenied) when calling\n"}, 1, "an error message"},
		"text before JSON":    {[]string{"$ kubectl get deploy -o json\n" + deploymentJSON}, anyLine, "invalid YAML"},
		"Helm action":         {[]string{pod + "spec:\n  nodeName: {{ .Values.node }}\n"}, 6, "unrendered template"},
		"Helm condition":      {[]string{"{{- if .Values.on }}\n" + pod + "{{- end }}\n"}, 1, "unrendered template"},
		"placeholder line":    {[]string{pod + "  labels:\n    a: b\n    DATE_LABEL\n    c: d\n"}, 7, "unrendered template"},
		"placeholder name":    {[]string{pod + "  namespace: ${NAMESPACE}\n"}, 1, "unrendered template"},
		"placeholder number":  {[]string{pod + "---\n" + pod + "spec:\n  priority: $PRIORITY\n"}, 11, "spec.priority must be a whole number"},
		"wrong type in JSON":  {[]string{"\n" + list(deploymentJSON, strings.Replace(deploymentJSON, "true", `"x"`, 1))}, 6, "hostNetwork must be true or false"},
		"broken JSON":         {[]string{list(deploymentJSON, strings.Replace(deploymentJSON, "true", "tru", 1))}, 5, "invalid JSON"},
		"wrong AWS type":      {[]string{strings.Replace(wrappedGroup, "50", `"big"`, 1)}, 1, "diskSize must be a whole number"},
		"ambiguous date":      {[]string{strings.Replace(wrappedGroup, "2024-04-04T14:05:07.940000-04:00", "01/02/2024", 1)}, 1, "createdAt must be an ISO 8601 date"},
		"no kind":             {[]string{"apiVersion: v1\nmetadata: {name: a}\n"}, 1, "no kind"},
		"misspelt kind":       {[]string{strings.Replace(deploymentJSON, "Deployment", "deployment", 1)}, 1, "not a Kubernetes type"},
		"kind in wrong case":  {[]string{"apiVersion: apps/v1\nkind: Daemonset"}, 1, "not a Kubernetes type"},
		"group left out":      {[]string{strings.Replace(deploymentJSON, "apps/v1", "v1", 1)}, 1, "not a Kubernetes type"},
		"no name":             {[]string{"apiVersion: v1\nkind: Pod\n"}, 1, "no metadata.name"},
		"repeated key":        {[]string{pod + "metadata: {name: b}\n"}, 5, "appears twice"},
		"truncated gzip":      {[]string{zipped(wrappedGroup)[:90]}, 0, "truncated"},
		"nothing":             {[]string{"hello"}, 0, "found nothing to plan from (file1"},
		"two cluster names":   {[]string{wrappedGroup, `{"cluster": {"name": "blog", "version": "1.30"}}`}, 1, `"blog" here, but "shop" at file1:1`},
		"two accounts":        {[]string{wrappedGroup, strings.ReplaceAll(wrappedGroup, "1111", "9999")}, 1, "mixes two clusters: the account"},
		"nodes from afar":     {[]string{wrappedGroup, node("eu-west-1")}, 1, "mixes two clusters: the region"},
		"two control planes":  {[]string{system("a"), system("b")}, 1, "mixes two clusters"},
		"terminal escapes":    {[]string{pod + "  namespace: \"$\\e[2J\"\n"}, 1, `\x1b[2J`},
		"alias expansion":     {[]string{aliases}, anyLine, "aliases expand beyond the limit"},
		"alias to itself":     {[]string{"kind: &a [*a]"}, 1, "beyond the limit"},
		"deep YAML":           {[]string{"kind: " + strings.Repeat("[", 300) + strings.Repeat("]", 300)}, 1, "nest beyond the limit"},
		"deep JSON":           {[]string{`{"a": ` + strings.Repeat("[", 20_000)}, 1, "nest beyond the limit"},
		"deep lists":          {[]string{strings.Repeat("[", 20_000)}, 1, "nest beyond the limit"},
		"huge JSON object":    {[]string{`{"a": "` + strings.Repeat("x", 9<<20) + `"}`}, 1, "limit of 8 MiB"},
		"huge YAML line":      {[]string{"kind: " + strings.Repeat("x", 9<<20)}, 1, "limit of 8 MiB"},
		"countless values":    {[]string{`{"a": [` + strings.Repeat("0,", 500_000) + `0]}`}, 1, "400000 values"},
		"countless YAML keys": {[]string{"kind: [" + strings.Repeat("0,", 500_000) + "]"}, 1, "400000 values"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(test.files...)
			wantFault(t, err, test.line, test.text)
		})
	}
}

func TestACutAnywhereIsNoticed(t *testing.T) {
	for name, test := range map[string]struct{ text, safeAfter string }{
		"JSON":         {list(deploymentJSON, deploymentJSON), ""},
		"snapshot":     {strings.TrimSpace(written(t, mustLoad(t, wrappedGroup, deploymentJSON))), ""},
		"kubectl YAML": {strings.TrimSpace(asYAML(list(deploymentJSON, deploymentJSON))), ""},
		"AWS YAML":     {asYAML(wrappedGroup), `version: "`},
	} {
		end := len(test.text)
		if test.safeAfter != "" {
			end = strings.Index(test.text, test.safeAfter) + len(test.safeAfter)
		}
		// With a good file beside it, so that skipping the cut one does not pass.
		for cut := len("apiVersion: v1 "); cut < end; cut++ {
			if _, err := load(`{"Subnets": []}`, test.text[:cut]); err == nil {
				t.Errorf("%s: accepted a file that ends in %q", name, test.text[max(cut-30, 0):cut])
			}
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{wrappedGroup, groupJSON, list(deploymentJSON), frozenSnapshot(f), podWithSecrets} {
		f.Add([]byte(seed))
		f.Add([]byte(asYAML(seed)))
	}
	f.Add([]byte(zipped(wrappedGroup)))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := snapshot.Load([]string{"-"}, bytes.NewReader(data), nil)
		if err != nil {
			wantFault(t, err, anyLine, "")
			return
		}
		first := written(t, s)
		again, err := load(first)
		if err != nil {
			t.Fatalf("what was loaded cannot be loaded once written: %v", err)
		}
		if second := written(t, again); second != first {
			t.Fatalf("writing and loading changed\n%s\nto\n%s", first, second)
		}
	})
}

func TestYAMLCutWithinAKeySaysSo(t *testing.T) {
	const start = "apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: a\n  spec:\n"
	for rest, cut := range map[string]bool{"    contai": true, "    containers:\n    - ima": true, "    nodeSelector:\n      ro": true, "    affinity: x\n  status: {}\nkind: List": false} {
		if _, err := snapshot.Load([]string{"-"}, strings.NewReader(start+rest), nil); err == nil || strings.Contains(err.Error(), "truncated") != cut {
			t.Errorf("%q: got %v", rest, err)
		}
	}
}
