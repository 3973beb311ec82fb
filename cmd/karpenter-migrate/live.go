package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// Where a command gets its region from without --region.
const (
	regionOfProfile = "$AWS_REGION, the profile's, then the kubeconfig's"
	regionOfPlan    = "the plan's"
)

// liveFlags are the flags of every command that talks to a cluster.
func liveFlags(defaultRegion string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "kubeconfig", Usage: "the kubeconfig `FILE`", DefaultText: "$KUBECONFIG, then ~/.kube/config", TakesFile: true},
		&cli.StringFlag{Name: "context", Usage: "the kubeconfig context `NAME`", DefaultText: "the current one"},
		&cli.StringFlag{Name: "region", Usage: "the AWS `REGION`", DefaultText: defaultRegion},
		&cli.StringFlag{Name: "profile", Usage: "the AWS profile `NAME`", DefaultText: "$AWS_PROFILE"},
	}
}

// connect loads the AWS and kube configuration that liveFlags choose. Only --region overrides a region that is given.
func connect(c *cli.Context, region string) (*snapshot.Connection, error) {
	connection, err := snapshot.Connect(c.Context, snapshot.ConnectOptions{
		Kubeconfig: c.String("kubeconfig"), Context: c.String("context"),
		Region: cmp.Or(c.String("region"), region), Profile: c.String("profile"),
	})
	return connection, badInput(err)
}
