package simulation

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
)

// Operator is one user's connection to the cluster and to its AWS account. Set its fields before any call.
type Operator struct {
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface
	AWS     aws.Config
	// Denied is what access reviews and IAM's simulator refuse, such as "patch nodes" or "eks:DeleteNodegroup".
	Denied []string
	// Before and After, if set, are called around each write. Dry runs and renewals of a Lease are not writes.
	Before, After func(write string)

	cluster *Cluster
	failure error
}

// Connect returns a new connection.
func (c *Cluster) Connect() *Operator {
	o := &Operator{cluster: c}
	kube := &fake.Clientset{}
	apiServer{o, false}.serve(&kube.Fake)
	loose := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{
		{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}:           "NodePoolList",
		{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}:          "NodeClaimList",
		{Group: "karpenter.k8s.aws", Version: "v1", Resource: "ec2nodeclasses"}: "EC2NodeClassList",
	})
	apiServer{o, true}.serve(&loose.Fake)
	o.Kube, o.Dynamic, o.AWS = kube, loose, o.awsConfig()
	return o
}

// Fail makes every later request fail with the error, until it is called with nil. Open watches go on.
func (o *Operator) Fail(err error) {
	o.cluster.mu.Lock()
	defer o.cluster.mu.Unlock()
	o.failure = err
}

// call makes one request. write describes it, and is empty if it is no write.
func call[T any](o *Operator, write string, request func() (T, error)) (answer T, err error) {
	if write != "" && o.Before != nil {
		o.Before(write)
	}
	o.cluster.mu.Lock()
	if err = o.failure; err != nil {
		o.cluster.mu.Unlock()
		return answer, err
	}
	answer, err = request()
	if write != "" {
		o.cluster.wake(reaction)
	}
	o.cluster.mu.Unlock()
	if write != "" && o.After != nil {
		o.After(write)
	}
	return answer, err
}
