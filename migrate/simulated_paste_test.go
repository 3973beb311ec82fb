package migrate_test

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

var printedCommand = regexp.MustCompile("`((?:kubectl|aws) [^`]+)`")

// pasteFixes runs the commands that the engine has given for its leftovers. It reports whether there were any.
func (s *simulated) pasteFixes() bool {
	s.t.Helper()
	var commands []string
	for line := range strings.Lines(strings.Join(s.events, "\n")) {
		for _, lead := range []string{"To free it:", "To take it out:"} {
			_, fix, _ := strings.Cut(line, lead)
			// Of several ways, the first will do.
			if match := printedCommand.FindStringSubmatch(fix); match != nil {
				commands = append(commands, match[1])
			}
		}
	}
	for _, command := range lo.Uniq(commands) {
		s.paste(command)
	}
	time.Sleep(time.Minute)
	return len(commands) > 0
}

// paste makes the requests that the command would.
func (s *simulated) paste(command string) {
	s.t.Helper()
	s.t.Log("$ " + command)
	words := lo.Map(strings.Fields(command), func(word string, _ int) string { return strings.Trim(word, "'") })
	flag := func(name string) string { return words[slices.Index(words, name)+1] }
	_, name, _ := strings.Cut(words[max(1, slices.Index(words, "-n"))-1], "/")
	ctx, namespace, operator := s.t.Context(), flag("-n"), s.Connect()
	patch := func(text string) {
		must(operator.Kube.AppsV1().Deployments(namespace).Patch(ctx, name, types.StrategicMergePatchType, []byte(text), metav1.PatchOptions{}))
	}
	switch is := func(verb string) bool { return strings.HasPrefix(command, verb) }; {
	case is("kubectl patch deployment/"):
		patch(flag("-p"))
	case is("kubectl rollout resume deployment/"):
		patch(`{"spec":{"paused":false}}`)
	case is("kubectl rollout restart deployment/"):
		patch(`{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"now"}}}}}`)
	case is("kubectl rollout restart statefulset/"):
		restart := `{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"now"}}}}}`
		must(operator.Kube.AppsV1().StatefulSets(namespace).Patch(ctx, name, types.StrategicMergePatchType, []byte(restart), metav1.PatchOptions{}))
	case is("kubectl rollout undo deployment/"):
		lo.Must0(s.Kubectl().Undo(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}))
	case is("kubectl delete pod/"):
		// The downtime is the operator's own choice.
		s.failProbe(must(operator.Kube.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})))
		lo.Must0(operator.Kube.CoreV1().Pods(namespace).Delete(ctx, name, metav1.DeleteOptions{}))
	case is("kubectl patch resourcequota/"):
		must(operator.Kube.CoreV1().ResourceQuotas(namespace).Patch(ctx, name, types.StrategicMergePatchType, []byte(flag("-p")), metav1.PatchOptions{}))
	case is("kubectl delete resourcequota/"):
		lo.Must0(operator.Kube.CoreV1().ResourceQuotas(namespace).Delete(ctx, name, metav1.DeleteOptions{}))
	case is("aws autoscaling update-auto-scaling-group "):
		s.setMaximum(flag("--auto-scaling-group-name"), int32(must(strconv.Atoi(flag("--max-size")))))
	case is("aws eks update-nodegroup-config "):
		size := int32(must(strconv.Atoi(strings.TrimPrefix(flag("--scaling-config"), "maxSize="))))
		must(eks.NewFromConfig(operator.AWS).UpdateNodegroupConfig(ctx, &eks.UpdateNodegroupConfigInput{
			ClusterName: new(flag("--cluster-name")), NodegroupName: new(flag("--nodegroup-name")), ScalingConfig: &ekstypes.NodegroupScalingConfig{MaxSize: &size},
		}))
	default:
		s.t.Fatalf("`%s` changes nothing by itself", command)
	}
}
