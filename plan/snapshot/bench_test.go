package snapshot_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

func BenchmarkScan100Groups(b *testing.B) {
	for name, limit := range map[string]*rate.Limiter{"unthrottled": nil, "10 calls a second": rate.NewLimiter(10, 10)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				cloud := &fakeAWS{groups: 100, latency: 50 * time.Millisecond, limit: limit}
				s := must(scan(b, cloud, shopKube()))
				if len(s.AWS.LaunchTemplateVersions) != 202 {
					b.Fatalf("read %d templates, with gaps %v", len(s.AWS.LaunchTemplateVersions), s.Gaps)
				}
				calls := 0
				for _, n := range cloud.calls {
					calls += n
				}
				b.ReportMetric(float64(calls), "calls")
				b.ReportMetric(float64(len(s.Gaps)), "gaps")
			}
		})
	}
}

// livePod is a pod as kubectl prints it. APP, POD and NODE stand for numbers.
const livePod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app-APP-5d8f7c9b6d-POD", "generateName": "app-APP-5d8f7c9b6d-", "namespace": "shop",
"uid": "0b1c2d3e-0000-4000-8000-POD", "resourceVersion": "1", "creationTimestamp": "2025-01-01T00:00:00Z",
"labels": {"app": "app-APP", "pod-template-hash": "5d8f7c9b6d", "team": "checkout"}, "annotations": {"prometheus.io/scrape": "true"},
"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app-APP-5d8f7c9b6d", "uid": "uid-APP", "controller": true, "blockOwnerDeletion": true}]},
"spec": {"nodeName": "node-NODE", "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler", "serviceAccountName": "default", "terminationGracePeriodSeconds": 30,
"containers": [{"name": "app", "image": "registry.example/app-APP:1.2.3", "imagePullPolicy": "IfNotPresent", "args": ["--listen=:8080", "--log-level=info"],
"env": [{"name": "DATABASE_URL", "value": "postgres://db.shop.svc/app"}, {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}}],
"ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}], "resources": {"limits": {"memory": "512Mi"}, "requests": {"cpu": "100m", "memory": "256Mi"}},
"readinessProbe": {"httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"}, "failureThreshold": 3, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1},
"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
"volumeMounts": [{"name": "kube-api-access-POD", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true}]}],
"tolerations": [{"effect": "NoExecute", "key": "node.kubernetes.io/not-ready", "operator": "Exists", "tolerationSeconds": 300}, {"effect": "NoExecute", "key": "node.kubernetes.io/unreachable", "operator": "Exists", "tolerationSeconds": 300}],
"volumes": [{"name": "kube-api-access-POD", "projected": {"defaultMode": 420, "sources": [{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
{"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}}, {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}}]}}]},
"status": {"phase": "Running", "qosClass": "Burstable", "podIP": "10.0.1.2", "hostIP": "10.0.1.1", "startTime": "2025-01-01T00:00:00Z",
"conditions": [{"type": "Initialized", "status": "True", "lastTransitionTime": "2025-01-01T00:00:00Z"}, {"type": "Ready", "status": "True", "lastTransitionTime": "2025-01-01T00:00:00Z"},
{"type": "ContainersReady", "status": "True", "lastTransitionTime": "2025-01-01T00:00:00Z"}, {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2025-01-01T00:00:00Z"}],
"containerStatuses": [{"name": "app", "ready": true, "started": true, "restartCount": 0, "containerID": "containerd://POD", "image": "registry.example/app-APP:1.2.3", "state": {"running": {"startedAt": "2025-01-01T00:00:00Z"}}}]}}`

const liveNode = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-NODE", "labels": {"kubernetes.io/hostname": "node-NODE", "topology.kubernetes.io/zone": "us-east-1a"}},
"spec": {"providerID": "aws:///us-east-1a/i-NODE"}, "status": {"allocatable": {"cpu": "7910m", "memory": "30Gi", "pods": "58"}, "conditions": [{"type": "Ready", "status": "True"}]}}`

// writeDump writes a List of nodes with 30 pods each, in Deployments of 10.
func writeDump(w io.Writer, format string, nodes int) error {
	head, separator, tail := "apiVersion: v1\nitems:\n", "", "kind: List\n"
	render := func(object string) string { return asYAML("[" + object + "]") }
	if format == "json" {
		head, separator, tail = "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n", ",\n", "\n    ],\n    \"kind\": \"List\"\n}\n"
		render = func(object string) string {
			var out bytes.Buffer
			_ = json.Indent(&out, []byte(object), "        ", "    ")
			return out.String()
		}
	}
	node, pod := render(liveNode), render(livePod)
	out := bufio.NewWriterSize(w, 1<<20)
	for n := range nodes {
		fmt.Fprint(out, head+strings.ReplaceAll(node, "NODE", strconv.Itoa(n)))
		head = separator
		for p := n * 30; p < (n+1)*30; p++ {
			text := strings.ReplaceAll(strings.ReplaceAll(pod, "APP", strconv.Itoa(p/10)), "-POD", "-"+strconv.Itoa(p))
			fmt.Fprint(out, separator+strings.ReplaceAll(text, "NODE", strconv.Itoa(n)))
		}
	}
	fmt.Fprint(out, tail)
	return out.Flush()
}

func BenchmarkLoadKubectlList(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		for _, format := range []string{"json", "yaml"} {
			b.Run(fmt.Sprintf("%s/%d nodes", format, nodes), func(b *testing.B) {
				for b.Loop() {
					r, w := io.Pipe()
					go func() { w.CloseWithError(writeDump(w, format, nodes)) }()
					if s := must(snapshot.Load([]string{"-"}, r, nil)); len(s.Kubernetes.Pods) != nodes*30 {
						b.Fatalf("read %d pods", len(s.Kubernetes.Pods))
					}
				}
				// This is the most that the process has held so far, so run one size at a time.
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.Sys>>20), "peak-MiB")
			})
		}
	}
}
