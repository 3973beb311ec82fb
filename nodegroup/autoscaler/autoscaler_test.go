package autoscaler_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
)

func deployment(name string, labels map[string]string, containers ...corev1.Container) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name, Labels: labels}}
	d.Spec.Template.Spec.Containers = containers
	return d
}

func withArgs(args ...string) corev1.Container {
	return corev1.Container{Name: "main", Command: []string{"./cluster-autoscaler"}, Args: args}
}

func find(t *testing.T, container corev1.Container, configMaps ...*corev1.ConfigMap) *autoscaler.Autoscaler {
	t.Helper()
	found, err := autoscaler.Find([]*appsv1.Deployment{deployment("ca", nil, container)}, configMaps)
	if err != nil || found == nil {
		t.Fatalf("found %v, error %v", found, err)
	}
	return found
}

func codes(entries []nodegroup.Entry) string {
	var all []string
	for _, entry := range entries {
		if entry.Code != "" {
			all = append(all, entry.Code)
		}
	}
	return strings.Join(all, " ")
}

func TestFind(t *testing.T) {
	image := func(name, image string) *appsv1.Deployment {
		return deployment(name, nil, corev1.Container{Name: "proxy", Image: "envoy:1"}, corev1.Container{Name: "main", Image: image})
	}
	chart := map[string]string{"app.kubernetes.io/name": "aws-cluster-autoscaler"}
	labelled := deployment("labelled", chart, corev1.Container{Name: "main", Image: "mirror/scaler:1"})
	for _, c := range []struct {
		name        string
		deployments []*appsv1.Deployment
		// want is Deployment/container, or the code of a refusal.
		want string
	}{
		{"by image", []*appsv1.Deployment{image("ca", "mirror.example.com:5000/autoscaling/cluster-autoscaler:v1.34.0@sha256:00")}, "ca/main"},
		{"by a mirror's image", []*appsv1.Deployment{image("ca", "mirrored-cluster-autoscaler-arm64")}, "ca/main"},
		{"by command", []*appsv1.Deployment{deployment("ca", nil, withArgs("--cloud-provider=aws"))}, "ca/main"},
		{"by labels", []*appsv1.Deployment{labelled}, "labelled/main"},
		{"a labelled companion", []*appsv1.Deployment{labelled, deployment("ca", nil, withArgs())}, "ca/main"},
		{"other autoscalers", []*appsv1.Deployment{
			image("dns", "cluster-proportional-autoscaler:1"), image("vpa", "cluster-autoscaler/vpa-updater:1"),
			image("operator", "cluster-autoscaler-operator:1"), deployment("empty", chart),
		}, ""},
		{"another provider", []*appsv1.Deployment{deployment("ca", nil, withArgs("--cloud-provider", "clusterapi"))}, "autoscaler-other-provider"},
		{"two", []*appsv1.Deployment{image("a", "cluster-autoscaler"), image("b", "cluster-autoscaler")}, "autoscaler-several"},
		{"a labelled one that scales groups", []*appsv1.Deployment{
			image("a", "cluster-autoscaler"), deployment("b", chart, corev1.Container{Args: []string{"--nodes=0:1:x"}}),
		}, "autoscaler-several"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var got string
			found, err := autoscaler.Find(c.deployments, nil)
			if refusal, refused := errors.AsType[*autoscaler.Refusal](err); refused {
				got = refusal.Code
				for _, d := range c.deployments {
					if !strings.Contains(err.Error(), "kube-system/"+d.Name) {
						t.Errorf("%q does not name %s", err, d.Name)
					}
				}
			} else if found != nil {
				got = found.Name + "/" + found.Container
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestFlagsAreNormalised(t *testing.T) {
	env := []corev1.EnvVar{
		{Name: "MAX", Value: "9"}, {Name: "SPEC", Value: "1:$(MAX):a"},
		{Name: "NS", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}}},
	}
	for _, c := range []struct {
		name      string
		container corev1.Container
		want      string
	}{
		{"both spellings", withArgs("-v=4", "--expander", "random", "--scan_interval=5s"), "--expander=random --scan-interval=5s --v=4"},
		{"a negative value", withArgs("--expendable-pods-priority-cutoff", "-5"), "--expendable-pods-priority-cutoff=-5"},
		{"a switch takes no word", withArgs("--scale-down-enabled", "false"), "--scale-down-enabled=true"},
		{"the last wins", withArgs("--v=1", "--v=2"), "--v=2"},
		{"repeats stay", withArgs("--nodes=1:2:b", "--nodes=1:2:a", "--nodes=1:2:b"), "--nodes=1:2:a --nodes=1:2:b"},
		{"unknown flags", withArgs("--new-switch", "--new-value", "x"), "--new-switch=true --new-value=x"},
		{"variables", withArgs("--nodes=$(SPEC)", "--namespace=$(NS)", "--user-agent=$$(MAX)$(NONE)"),
			"--namespace=kube-system --nodes=1:9:a --user-agent=$(MAX)$(NONE)"},
		{"inside a shell", corev1.Container{Command: []string{"/bin/sh", "-ec"}, Args: []string{
			"sleep 5; exec /cluster-autoscaler \\\n --nodes \"0:${MAX}:b\" '--v=$(MAX)' > /dev/stdout",
		}}, "--nodes=0:9:b --v=9"},
	} {
		c.container.Env = env
		if got := strings.Join(find(t, c.container).Flags, " "); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestEveryFlagHasAFate(t *testing.T) {
	const lost, unreadable = "autoscaler-setting-no-equivalent", "autoscaler-setting-unreadable"
	for _, c := range []struct {
		flag string
		fate nodegroup.Fate
		code string
	}{
		{"--scale-down-unneeded-time=5m", nodegroup.Converted, ""},
		{"--max-nodes-total=50", nodegroup.Approximated, ""},
		{"--expander=least-waste", nodegroup.Approximated, ""},
		{"--stderrthreshold=info", nodegroup.NoEquivalent, ""},
		{"--scale-down-utilization-threshold=0.50", nodegroup.NoEquivalent, ""},
		{"--scale-down-unready-time=20m0s", nodegroup.NoEquivalent, ""},
		{"--balance-similar-node-groups=False", nodegroup.NoEquivalent, ""},
		{"--scale-down-utilization-threshold=0.7", nodegroup.NoEquivalent, lost},
		{"--balance-similar-node-groups", nodegroup.NoEquivalent, lost},
		{"--expander=grpc", nodegroup.NoEquivalent, lost},
		{"--invented-tomorrow=1", nodegroup.NoEquivalent, lost},
		{"--scale-down-unneeded-time=soon", nodegroup.Unknown, unreadable},
		{"--scale-down-enabled=maybe", nodegroup.Unknown, unreadable},
		{"--max-drain-parallelism=-1", nodegroup.Unknown, unreadable},
		{"--cores-total=100", nodegroup.Unknown, unreadable},
		{"--nodes=5:1:a", nodegroup.Unknown, unreadable},
		{"--node-group-auto-discovery=mig:namePrefix=a", nodegroup.Unknown, unreadable},
		{"--node-group-auto-discovery=asg:tag=$(SECRET)", nodegroup.Unknown, unreadable},
	} {
		ledger := find(t, withArgs(c.flag)).Ledger
		if len(ledger) != 1 || ledger[0].Fate != c.fate || ledger[0].Code != c.code || ledger[0].Note+ledger[0].Target == "" {
			t.Errorf("%s: got %+v, want %s %s", c.flag, ledger, c.fate, c.code)
		}
	}
}

func TestImplicitProtections(t *testing.T) {
	usual := find(t, withArgs())
	if usual.Protects != (autoscaler.Protections{SystemPods: true, LocalStorage: true, CustomControllerPods: true}) || usual.ExpendableCutoff != -10 {
		t.Errorf("defaults: %+v", usual)
	}
	set := find(t, withArgs("--skip-nodes-with-local-storage=false", "--skip-nodes-with-system-pods=false", "--expendable-pods-priority-cutoff=5"))
	if set.Protects != (autoscaler.Protections{CustomControllerPods: true}) || set.ExpendableCutoff != 5 {
		t.Errorf("set: %+v", set)
	}
}

func TestNarrow(t *testing.T) {
	const discovery = "--node-group-auto-discovery"
	for _, c := range []struct{ before, after corev1.Container }{
		{
			corev1.Container{Command: []string{"./cluster-autoscaler", discovery + "=asg:tag=a", "--v=$(V)", "--nodes", "1:2:old"}},
			corev1.Container{Command: []string{"./cluster-autoscaler", "--nodes=1:3:it's", "--v=$(V)"}},
		},
		{
			corev1.Container{Command: []string{"./cluster-autoscaler", discovery}, Args: []string{"asg:tag=a", "--max-nodes-total=4"}},
			corev1.Container{Command: []string{"./cluster-autoscaler", "--nodes=1:3:it's"}, Args: []string{"--max-nodes-total=4"}},
		},
		{
			corev1.Container{Image: "cluster-autoscaler", Args: []string{"--v=2"}},
			corev1.Container{Image: "cluster-autoscaler", Args: []string{"--v=2", "--nodes=1:3:it's"}},
		},
		{
			corev1.Container{Command: []string{"sh", "-c", `cd /; ./cluster-autoscaler --nodes "1:2:$(ASG)" --v="$V" | tee log`}},
			corev1.Container{Command: []string{"sh", "-c", `cd /; ./cluster-autoscaler --v="$V" '--nodes=1:3:it'\''s' | tee log`}},
		},
	} {
		original, got := slices.Clone(c.before.Command), c.before
		for range 2 {
			autoscaler.Narrow(&got, []string{"1:3:it's"})
			if diff := cmp.Diff(c.after, got); diff != "" {
				t.Errorf("%v:\n%s", original, diff)
			}
		}
		if !slices.Equal(original, c.before.Command) {
			t.Errorf("%v: the caller's slice was changed", original)
		}
		if narrowed := find(t, got); !narrowed.Manages(asg("it's")) || narrowed.Manages(asg("old", "a", "")) {
			t.Errorf("%v: narrowed to %v", original, narrowed.Flags)
		}
	}
}
