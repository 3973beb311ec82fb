package installkit_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
	"sigs.k8s.io/yaml"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/installkit"
	"github.com/karpentermigrate/karpenter-migrate/plan/manifests"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

const (
	issuer = "oidc.eks.us-east-1.amazonaws.com/id/ABC"
	name   = "karpenter-prod-us-east-1"
)

// planned returns a cluster with custom networking, a group that stays and two that move.
func planned(t *testing.T, selfManagedHome bool) (*snapshot.Snapshot, *plan.Plan) {
	t.Helper()
	c := fixtures.NewCluster("prod")
	c.AWS.Cluster.Identity = &ekstypes.Identity{Oidc: &ekstypes.OIDC{Issuer: aws.String("https://" + issuer)}}
	c.AWS.DefaultEBSKey = "arn:aws:kms:us-east-1:111122223333:key/1234"
	c.AddGroup(fixtures.Group{
		Name: "system", Nodes: 2, Role: "system", SelfManaged: selfManagedHome, Labels: map[string]string{"env": "prod", "role": "system"},
		Taints: []corev1.Taint{{Key: "CriticalAddonsOnly", Value: "true", Effect: corev1.TaintEffectNoSchedule}},
	})
	c.AddGroup(fixtures.Group{Name: "web", Nodes: 2, Role: "web", Labels: map[string]string{"env": "prod"}})
	c.AddGroup(fixtures.Group{Name: "batch", Nodes: 1, Role: "batch", Spot: true, SelfManaged: true})
	s, err := c.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	cni := s.Kubernetes.DaemonSets[slices.IndexFunc(s.Kubernetes.DaemonSets, func(d *appsv1.DaemonSet) bool { return d.Name == "aws-node" })]
	cni.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", Value: "true"}}
	p, err := plan.Build(s, config.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return s, p
}

func kit(t *testing.T, p *plan.Plan) map[string]string {
	t.Helper()
	files, err := installkit.Files(p)
	if err != nil {
		t.Fatal(err)
	}
	byName := map[string]string{}
	for _, file := range files {
		byName[file.Name] = string(file.Content)
	}
	return byName
}

// resources returns what a policy allows an action on.
func resources(t *testing.T, policy, action string) string {
	t.Helper()
	var document struct {
		Statement []struct{ Action, Resource []string }
	}
	if err := json.Unmarshal([]byte(policy), &document); err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, statement := range document.Statement {
		if slices.Contains(statement.Action, action) {
			all = append(all, statement.Resource...)
		}
	}
	return strings.Join(all, " ")
}

func TestPolicyNamesWhatThePlanUses(t *testing.T) {
	_, p := planned(t, false)
	files := kit(t, p)
	for action, want := range map[string]string{
		"iam:PassRole":        "arn:aws:iam::111122223333:role/batch arn:aws:iam::111122223333:role/web",
		"sqs:ReceiveMessage":  "arn:aws:sqs:us-east-1:111122223333:" + name,
		"eks:DescribeCluster": "arn:aws:eks:us-east-1:111122223333:cluster/prod",
		"kms:CreateGrant":     "arn:aws:kms:us-east-1:111122223333:key/1234",
	} {
		if got := resources(t, files["controller-policy.json"], action); got != want {
			t.Errorf("%s is allowed on %q, want %q", action, got, want)
		}
	}
	if !strings.Contains(files["interruption-queue.json"], `"QueueName": "`+name+`"`) || !strings.Contains(files["install.sh"], "AWSServiceRoleForEC2Spot") {
		t.Errorf("the queue or the spot role is missing from %v", files)
	}
}

func TestLongestNameInAnotherPartition(t *testing.T) {
	_, p := planned(t, false)
	p.Cluster.Name = strings.Repeat("a_", 50)
	p.Cluster.ARN = "arn:aws-us-gov:eks:us-gov-west-1:111122223333:cluster/" + p.Cluster.Name
	p.Karpenter.Install.DefaultEBSKey = "alias/aws/ebs"
	policy := kit(t, p)["controller-policy.json"]
	queue, inPartition := strings.CutPrefix(resources(t, policy, "sqs:ReceiveMessage"), "arn:aws-us-gov:sqs:us-gov-west-1:111122223333:")
	if !inPartition || len(queue) > 64 || strings.Contains(queue, "_") {
		t.Errorf("the queue, role and stack cannot be named %q", queue)
	}
	if size := len(strings.Join(strings.Fields(policy), "")); size > 10240 {
		t.Errorf("the policy has %d characters, more than a role can hold inline", size)
	}
	if keys := resources(t, policy, "kms:CreateGrant"); keys != "" {
		t.Errorf("AWS's own key needs no permission, but got %s", keys)
	}
}

func TestCredentialsFollowTheCluster(t *testing.T) {
	for _, c := range []struct {
		issuer              string
		agent               bool
		trusts, runs, skips string
	}{
		{"https://" + issuer, false, issuer + ":sub", "get-open-id-connect-provider", "pod-identity"},
		{"https://" + issuer, true, "pods.eks.amazonaws.com", "create-pod-identity-association", "create-addon"},
		{"", false, "pods.eks.amazonaws.com", "create-addon", "open-id"},
	} {
		_, p := planned(t, false)
		p.Karpenter.Install.OIDCIssuer, p.Karpenter.Install.PodIdentityAgent = c.issuer, c.agent
		files := kit(t, p)
		if script := files["install.sh"]; !strings.Contains(files["controller-trust.json"], c.trusts) || !strings.Contains(script, c.runs) || strings.Contains(script, c.skips) {
			t.Errorf("%+v gave:\n%s%s", c, files["controller-trust.json"], script)
		}
	}
}

func TestScriptKeepsNamesAsText(t *testing.T) {
	const odd = "a b'; $(touch x) `touch y`\n\"z"
	_, p := planned(t, false)
	p.Cluster.Name, p.Karpenter.Version = odd, odd
	p.Karpenter.Install.OIDCIssuer, p.Karpenter.Install.UnreadProfiles = odd, []string{odd}
	script, err := syntax.NewParser().Parse(strings.NewReader(kit(t, p)["install.sh"]), "install.sh")
	if err != nil {
		t.Fatal(err)
	}
	cluster := ""
	syntax.Walk(script, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "touch" {
			t.Errorf("a name became a command on line %d", call.Pos().Line())
		}
		if assign, ok := node.(*syntax.Assign); ok && assign.Name != nil && assign.Name.Value == "cluster" {
			cluster, _ = expand.Literal(nil, assign.Value)
		}
		return true
	})
	if cluster != odd {
		t.Errorf("the script reads the cluster's name as %q", cluster)
	}
}

func TestNoKit(t *testing.T) {
	_, p := planned(t, false)
	p.Cluster.ARN = ""
	if _, err := installkit.Files(p); err == nil || !strings.Contains(err.Error(), "describe-cluster") {
		t.Errorf("with an unknown cluster, got %v", err)
	}
	s, _ := planned(t, false)
	controller := &appsv1.Deployment{}
	controller.Namespace, controller.Name = "kube-system", "karpenter"
	controller.Spec.Template.Spec.Containers = []corev1.Container{{Name: "controller", Image: "example.com/karpenter/controller:1.8.2"}}
	s.Kubernetes.Deployments = append(s.Kubernetes.Deployments, controller)
	p, err := plan.Build(s, config.Config{})
	if err != nil {
		t.Fatal(err)
	}
	if files := kit(t, p); len(files) > 0 {
		t.Errorf("Karpenter is installed, but got %d files", len(files))
	}
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env, command.Stderr = append(os.Environ(), "KUBECONFIG="+filepath.Join(t.TempDir(), "none")), &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func TestHelmRendersTheChart(t *testing.T) {
	if testing.Short() {
		t.Skip("needs helm")
	}
	helm, err := sandbox.Tool("helm")
	if err != nil {
		t.Fatal(err)
	}
	chart := filepath.Join(output(t, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/aws/karpenter-provider-aws"), "charts", "karpenter")
	for _, selfManagedHome := range []bool{false, true} {
		s, p := planned(t, selfManagedHome)
		files, err := installkit.Files(p)
		dir := t.TempDir()
		// The second export replaces the first.
		for i := 0; i < 2 && err == nil; i++ {
			_, err = manifests.Export(dir, p, "", files...)
		}
		if err != nil {
			t.Fatal(err)
		}
		render := func(template string, into any) {
			text := output(t, helm, "template", "karpenter", chart, "--namespace", "kube-system",
				"--values", filepath.Join(dir, "install-karpenter", "values.yaml"), "--show-only", "templates/"+template)
			if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
				t.Fatal(err)
			}
		}
		var deployment appsv1.Deployment
		var account corev1.ServiceAccount
		render("deployment.yaml", &deployment)
		render("serviceaccount.yaml", &account)

		pod := &corev1.Pod{Spec: deployment.Spec.Template.Spec}
		for variable, value := range map[string]string{"CLUSTER_NAME": "prod", "INTERRUPTION_QUEUE": name, "RESERVED_ENIS": "1"} {
			if !slices.Contains(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: variable, Value: value}) {
				t.Errorf("%s is not %s in %v", variable, value, pod.Spec.Containers[0].Env)
			}
		}
		if role := account.Annotations["eks.amazonaws.com/role-arn"]; pod.Spec.ServiceAccountName != account.Name || role != "arn:aws:iam::111122223333:role/"+name {
			t.Errorf("the controller runs as %s, and %s has the role %q", pod.Spec.ServiceAccountName, account.Name, role)
		}
		if *deployment.Spec.Replicas != 2 || pod.Spec.Affinity.PodAntiAffinity == nil || pod.Spec.Tolerations[0].Key != "CriticalAddonsOnly" {
			t.Errorf("the chart's own placement is lost: %+v", deployment.Spec)
		}
		for _, node := range s.Kubernetes.Nodes {
			if fits, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); fits != (node.Labels["role"] == "system") {
				t.Errorf("fits is %t on a node labelled %v", fits, node.Labels)
			}
			node.Labels["karpenter.sh/nodepool"] = "copy"
			if fits, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); fits {
				t.Errorf("it fits Karpenter's node labelled %v", node.Labels)
			}
		}
	}
}
