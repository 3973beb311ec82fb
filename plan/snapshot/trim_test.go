package snapshot_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	specWithSecrets = `{"containers": [{"name": "app", "image": "app:1", "command": ["run", "hunter2"], "args": ["--key=hunter2", "$(DB)"],
	"env": [{"name": "DB", "value": "hunter2"}, {"name": "AWS_REGION", "value": "hunter2"}, {"name": "REF", "valueFrom": {"secretKeyRef": {"name": "db", "key": "url"}}}],
	"ports": [{"containerPort": 8080}], "resources": {"requests": {"cpu": "250m"}},
	"readinessProbe": {"exec": {"command": ["check", "hunter2"]}}, "lifecycle": {"preStop": {"exec": {"command": ["sleep", "20"]}}},
	"livenessProbe": {"httpGet": {"port": 8080, "httpHeaders": [{"name": "Authorization", "value": "hunter2"}]}}}],
	"initContainers": [{"name": "setup", "image": "setup:1", "args": ["hunter2"], "env": [{"name": "A", "value": "hunter2"}]}]}`
	metadataWithSecrets = `{"name": "a", "managedFields": [{"manager": "hunter2"}],
	"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "team": "checkout"}}`
	podWithSecrets = `{"apiVersion": "v1", "kind": "Pod", "metadata": ` + metadataWithSecrets + `, "spec": ` + specWithSecrets + `}`
)

func TestNoWorkloadKeepsItsSecrets(t *testing.T) {
	template := `{"template": {"spec": ` + specWithSecrets + `}}`
	for kind, spec := range map[string]string{
		"v1 Pod": specWithSecrets, "apps/v1 Deployment": template, "apps/v1 ReplicaSet": template, "apps/v1 StatefulSet": template,
		"apps/v1 DaemonSet": template, "batch/v1 Job": template, "batch/v1 CronJob": `{"jobTemplate": {"spec": ` + template + `}}`,
	} {
		apiVersion, kind, _ := strings.Cut(kind, " ")
		got := written(t, mustLoad(t, fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": %s, "spec": %s}`, apiVersion, kind, metadataWithSecrets, spec)))
		if strings.Contains(got, "hunter2") {
			t.Errorf("%s keeps a secret: %s", kind, got)
		}
		for _, kept := range []string{`{"name":"DB"}`, "secretKeyRef", "checkout", "250m", "containerPort", `"readinessProbe":{"exec":{"command":["omitted"]`, `["sleep","20"]`} {
			if !strings.Contains(got, kept) {
				t.Errorf("%s lost %s", kind, kept)
			}
		}
	}
}

func TestAddOnsKeepTheSettingsThatPlanningReads(t *testing.T) {
	for name, test := range map[string]struct{ labels, container, env, wantEnv, wantArgs string }{
		"autoscaler": {"", `image: "mirror/cluster-autoscaler:v1", args: ["--nodes=$(NODES)", "--x=$(AWS_SECRET_ACCESS_KEY)"]`,
			"ASG NODES AWS_REGION AWS_SECRET_ACCESS_KEY OTHER", "ASG NODES AWS_REGION", "--nodes=$(NODES) --x=$(AWS_SECRET_ACCESS_KEY)"},
		"autoscaler by label": {"app: cluster-autoscaler", `image: "mirror/scale:1", args: [--v=4]`, "OTHER", "", "--v=4"},
		"autoscaler in a shell": {"", `image: "mirror/scale:1", args: [sh, -c, "exec cluster-autoscaler --nodes=${NODES}"]`,
			"NODES OTHER", "NODES", "sh -c exec cluster-autoscaler --nodes=${NODES}"},
		"DNS autoscaler": {"", `image: cluster-proportional-autoscaler, args: [--v=4]`, "AWS_REGION", "", ""},
		"CNI":            {"", `image: "ecr/amazon-k8s-cni:v1"`, "ENABLE_PREFIX_DELEGATION WARM_IP_TARGET HTTPS_PROXY", "ENABLE_PREFIX_DELEGATION WARM_IP_TARGET", ""},
		"Karpenter":      {"", `image: "ecr/karpenter/controller:1"`, "INTERRUPTION_QUEUE RESERVED_ENIS FEATURE_GATES CLUSTER_NAME HTTPS_PROXY", "INTERRUPTION_QUEUE RESERVED_ENIS FEATURE_GATES CLUSTER_NAME", ""},
		"termination handler": {"", `image: aws-node-termination-handler, args: [--webhook-url=hunter2, --webhook-url, hunter2, --dry-run]`,
			"QUEUE_URL WEBHOOK_URL", "QUEUE_URL", "--webhook-url=omitted --webhook-url omitted --dry-run"},
	} {
		var env []string
		for variable := range strings.FieldsSeq(test.env) {
			env = append(env, "{name: "+variable+", value: '1:3:$(ASG)'}")
		}
		s := mustLoad(t, fmt.Sprintf("apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a, labels: {%s}}\nspec: {template: {spec: {containers: [{name: main, %s, env: [%s]}]}}}",
			test.labels, test.container, strings.Join(env, ", ")))
		container := s.Kubernetes.Deployments[0].Spec.Template.Spec.Containers[0]
		var valued []string
		for _, variable := range container.Env {
			if variable.Value != "" {
				valued = append(valued, variable.Name)
			}
		}
		if diff := cmp.Diff([]string{test.wantEnv, test.wantArgs}, []string{strings.Join(valued, " "), strings.Join(container.Args, " ")}); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestLikePodsShareMemoryButKeepWhatDiffers(t *testing.T) {
	pod := func(name, cpu string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %[1]q}, "spec": {"nodeName": %[1]q,
		"containers": [{"name": "app", "resources": {"requests": {"cpu": %q}}, "volumeMounts": [{"name": "kube-api-access-%[1]s"}]}],
		"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": %[1]q}}, {"name": "kube-api-access-%[1]s", "projected": {}}]}}`, name, cpu)
	}
	pods := mustLoad(t, list(pod("a", "1"), pod("b", "1"), pod("c", "2"))).Kubernetes.Pods
	if &pods[0].Spec.Containers[0] != &pods[1].Spec.Containers[0] {
		t.Error("like pods do not share their containers")
	}
	for i, p := range pods {
		cpu := p.Spec.Containers[0].Resources.Requests.Cpu().Value()
		if p.Spec.NodeName != p.Name || len(p.Spec.Volumes) != 1 || p.Spec.Volumes[0].PersistentVolumeClaim.ClaimName != p.Name || cpu != []int64{1, 1, 2}[i] {
			t.Errorf("pod %s has %+v", p.Name, p.Spec)
		}
	}
}
