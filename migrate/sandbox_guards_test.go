package migrate_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
)

// planOf writes the plan of the small cluster as it would be with one text replaced in its files.
func (r *rig) planOf(name, old, replacement string) string {
	dir := filepath.Join(r.Dir, name)
	if err := fixtures.WriteFiles(dir, must(small())); err != nil {
		r.t.Fatal(err)
	}
	err := filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.WriteFile(path, bytes.ReplaceAll(must(os.ReadFile(path)), []byte(old), []byte(replacement)), 0o600)
	})
	if err != nil {
		r.t.Fatal(err)
	}
	r.expect(0, "plan", "--from", name, "-o", name+".yaml")
	return name + ".yaml"
}

func (r *rig) setMaximum(group string, size int32) {
	must(eks.NewFromConfig(r.AWS).UpdateNodegroupConfig(r.t.Context(), &eks.UpdateNodegroupConfigInput{
		ClusterName: &r.Cluster, NodegroupName: &group, ScalingConfig: &ekstypes.NodegroupScalingConfig{MaxSize: &size},
	}))
	r.eventually("the group's update", func() bool { return *r.asgs()[group].MaxSize == size })
}

func TestEachGuardRefusesBeforeAnyWrite(t *testing.T) {
	r := newRig(t, small, "")
	refused := func(code int, file string, phrases ...string) {
		t.Helper()
		r.writesNothing(func() { r.expect(code, "apply", file, "--yes").says(phrases...) })
	}
	text := string(must(os.ReadFile(filepath.Join(r.Dir, planFile))))

	refused(1, r.planOf("account", r.plan.Cluster.Account, "999988887777"), "wrong account", "999988887777")
	refused(1, r.planOf("name", "small", "other"), "wrong cluster", "other")

	r.write("damaged.yaml", strings.Replace(text, "maxUnavailable: 1", "maxUnavailable: 3", 1))
	refused(2, "damaged.yaml", "damaged.yaml", "edited")
	r.write("newer.yaml", strings.Replace(text, "karpenter-migrate/v1", "karpenter-migrate/v2", 1))
	refused(2, "newer.yaml", "newer")

	t.Log("the kubeconfig of another cluster, with the right AWS credentials")
	elsewhere := sandbox.New(t, must(fixtures.Example("minimal")), sandbox.Options{Light: true})
	r.write("elsewhere", string(must(elsewhere.Kubectl("config", "view", "--raw", "--flatten").Output())))
	r.expect(1, "apply", planFile, "--yes", "--kubeconfig", "elsewhere").says("wrong cluster", "the kubeconfig does not lead to small")
	r.expect(2, "diff", planFile, "--kubeconfig", "elsewhere").says("wrong cluster")
	if made := string(must(elsewhere.Kubectl("get", "namespaces").Output())); strings.Contains(made, "karpenter-migrate") {
		t.Error("the other cluster was written to")
	}
	elsewhere.Close()

	r.writesNothing(func() {
		r.expect(3, "apply", planFile).says("no terminal", "--yes")
		r.apply(2, "--phase", "coexist").says("cannot be skipped", "protect comes before coexist")
		r.expect(0, "apply", planFile, "--through", "drain", "--dry-run").says("NodePool/web", "NodeGroup/web")
		r.answer("no", 3, "apply", planFile).says("PodDisruptionBudget/default/front", "Type yes", "not confirmed")
	})

	t.Log("scaling does not make a plan stale; a changed group or flag does")
	must(autoscaling.NewFromConfig(r.AWS).UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: r.asgs()["web"].AutoScalingGroupName, DesiredCapacity: aws.Int32(4),
	}))
	r.kubectl("scale", "deployment", "api", "--replicas=3")
	r.expect(0, "preflight", planFile)
	r.setMaximum("web", 12)
	ca := r.plan.Autoscaler.Deployment
	r.kubectl("patch", "deployment", "-n", ca.Namespace, ca.Name, "--type=json", "-p",
		`[{"op":"add","path":"/spec/template/spec/containers/0/command/-","value":"--scale-down-enabled=false"}]`)
	refused(1, planFile, "stale plan: maxSize of group web was 9 and is now 12", "--scale-down-enabled=false", "plan again")
	r.replan("")

	t.Log("a second operator, and then a dead one")
	leases := r.Client.CoordinationV1().Leases("karpenter-migrate")
	lease := must(leases.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "lock"}, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: ptr.To("colleague@laptop"), LeaseDurationSeconds: ptr.To[int32](600), RenewTime: ptr.To(metav1.NowMicro()),
	}}, metav1.CreateOptions{}))
	refused(3, planFile, "another operator, colleague@laptop")
	if operator := r.status().Operator; operator != "colleague@laptop" {
		t.Errorf("status names the operator %q", operator)
	}
	lease.Spec.RenewTime.Time = time.Now().Add(-time.Hour)
	must(leases.Update(t.Context(), lease, metav1.UpdateOptions{}))
	r.answer("yes", 0, "apply", planFile).says("Phase protect is done", "--phase coexist")
}
