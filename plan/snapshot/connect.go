package snapshot

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	userAgent = "karpenter-migrate"
	// client-go's defaults, 5 and 10, would make a large cluster take minutes.
	kubeQPS, kubeBurst = 50, 100
)

// ConnectOptions override what kubectl and the AWS CLI would use.
type ConnectOptions struct {
	Kubeconfig, Context, Region, Profile string
}

// Connection is how to reach one cluster and its AWS account.
type Connection struct {
	Kube *rest.Config
	AWS  aws.Config
}

// Connect finds the configuration as kubectl and the AWS CLI do, and in a pod
// uses its service account. It calls neither API. Its errors are *InputError.
func Connect(ctx context.Context, options ConnectOptions) (*Connection, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = options.Kubeconfig
	// The default rules would move a legacy kubeconfig file.
	rules.MigrationRules = nil
	kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: options.Context})
	kube, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, &InputError{Cause: "found no kubeconfig", Fix: "Run aws eks update-kubeconfig --name CLUSTER, or pass --kubeconfig"}
	} else if err != nil {
		return nil, &InputError{Cause: "cannot use the kubeconfig: " + err.Error(), Fix: "Check --kubeconfig and --context"}
	}
	kube.UserAgent = userAgent
	kube.QPS, kube.Burst = kubeQPS, kubeBurst

	client := awshttp.NewBuildableClient().WithTimeout(time.Minute).WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConnsPerHost = t.MaxIdleConns
	})
	account, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(options.Region), awsconfig.WithSharedConfigProfile(options.Profile),
		awsconfig.WithDefaultRegion(regionOf(kubeconfig, options.Context)), awsconfig.WithHTTPClient(client), awsconfig.WithAppID(userAgent))
	if err != nil {
		return nil, &InputError{Cause: "cannot use the AWS configuration: " + err.Error(), Fix: "Check --profile and the AWS_* variables"}
	}
	if account.Region == "" {
		return nil, &InputError{Cause: "no AWS region is set", Fix: "Pass --region, or set AWS_REGION"}
	}
	return &Connection{Kube: kube, AWS: account}, nil
}

// regionOf relies on aws eks update-kubeconfig naming the cluster by its ARN.
func regionOf(kubeconfig clientcmd.ClientConfig, contextName string) string {
	raw, err := kubeconfig.RawConfig()
	current := raw.Contexts[cmp.Or(contextName, raw.CurrentContext)]
	if err != nil || current == nil {
		return ""
	}
	cluster, _ := arn.Parse(current.Cluster) // Any other name gives no region.
	return cluster.Region
}
