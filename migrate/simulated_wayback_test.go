package migrate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

func findingsWithCode(p *plan.Plan, code string) []finding.Finding {
	return lo.Filter(p.Findings, func(f finding.Finding, _ int) bool { return f.Code == code })
}

func TestAGroupThatCannotLaunchAgainStopsTheDrain(t *testing.T) {
	status := func(status ekstypes.NodegroupStatus) func(*fixtures.Cluster, bool) {
		return func(c *fixtures.Cluster, fault bool) {
			// The system group is kept, so it needs no way back.
			i := slices.IndexFunc(c.AWS.Nodegroups, func(g ekstypes.Nodegroup) bool { return *g.NodegroupName == pick(fault, "managed", "system") })
			c.AWS.Nodegroups[i].Status = status
		}
	}
	image := func(c *fixtures.Cluster) *ec2types.Image {
		own, _ := lo.Find(nodegroup.Resolve(&c.AWS, c.Kubernetes.Nodes), func(g *nodegroup.Group) bool { return g.Name == "own" })
		return c.AWS.Image(own.Launch.ImageID())
	}
	for says, arrange := range map[string]func(c *fixtures.Cluster, fault bool){
		"its status is CREATE_FAILED": status(ekstypes.NodegroupStatusCreateFailed),
		"its status is DEGRADED":      status(ekstypes.NodegroupStatusDegraded),
		"is disabled": func(c *fixtures.Cluster, fault bool) {
			image(c).DeprecationTime, image(c).State = aws.String("2020-01-01T00:00:00.000Z"), pick(fault, ec2types.ImageStateDisabled, ec2types.ImageStateAvailable)
		},
		"deregistered or no longer shared": func(c *fixtures.Cluster, fault bool) {
			gone := pick(fault, *image(c).ImageId, "")
			c.AWS.Images = slices.DeleteFunc(c.AWS.Images, func(image ec2types.Image) bool { return *image.ImageId == gone })
			c.AWS.Images = append(c.AWS.Images, ec2types.Image{ImageId: aws.String("ami-unused"), State: ec2types.ImageStateDisabled})
		},
		"its Launch process is suspended": func(c *fixtures.Cluster, fault bool) {
			c.ASG("own").SuspendedProcesses = []asgtypes.SuspendedProcess{{ProcessName: aws.String(pick(fault, "Launch", "AlarmNotification"))}}
		},
	} {
		for _, fault := range []bool{true, false} {
			t.Run(says+pick(fault, " fault", " near miss"), func(t *testing.T) {
				t.Parallel()
				c := everyStep()
				arrange(c, fault)
				sc := newScene(t, c, "strategy: cordon")
				warnings := findingsWithCode(sc.plan, "group-cannot-launch")
				if fault != (len(warnings) > 0) || fault && (warnings[0].Severity != finding.Warning || !strings.Contains(warnings[0].Message, says)) {
					t.Errorf("the plan has the findings %v", warnings)
				}
				sc.play(t, func(s *simulated) {
					s.run(through(plan.Cutover))
					if s.said(says) != fault {
						s.t.Error("the earlier phases should warn of a fault, and of nothing else")
					}
					if !fault {
						s.assertNextPhase("way-back", "pass", "")
						return
					}
					s.refused(through(plan.Drain), "a rollback may be unable to grow group", says)
					if failed := s.failedChecks(&circumstances{options: migrate.Options{Ignore: []string{"way-back"}}}); len(failed) > 0 {
						s.t.Errorf("it was ignored, and failed %v", failed)
					}
				})
			})
		}
	}
}

func TestARollbackStopsWhileAGroupCannotLaunch(t *testing.T) {
	c := everyStep()
	c.ASG("own").SuspendedProcesses = []asgtypes.SuspendedProcess{{ProcessName: aws.String("Launch")}}
	newScene(t, c, "").play(t, func(s *simulated) {
		s.mustRunAs(s.Connect(), migrate.Options{Ignore: []string{"way-back"}}, through(plan.Drain))
		s.failedWith(s.runAs(s.Connect(), migrate.Options{}, backTo("")), "group own has 0 of 1 nodes ready")
		s.mergeIntoDeployment("default", "web", `{"spec":{"replicas":12}}`)
		s.settled()
		s.assertOnKarpenter("web", 12)
	})
}

func TestARollbackGoesOnWithAGroupThatStaysShort(t *testing.T) {
	c := fullGroups(0)
	c.AddGroup(fixtures.Group{Name: "apps", Nodes: 3, Max: 6, Zones: []string{"us-east-1a"}})
	c.AddDeployment(fixtures.Workload{Name: "big", Replicas: 3, Group: "apps", CPU: "1200m"})
	newScene(t, c, byCordon).play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		api, name, launch := autoscaling.NewFromConfig(s.Connect().AWS), c.ASG("apps").AutoScalingGroupName, []string{"Launch"}
		must(api.UpdateAutoScalingGroup(s.t.Context(), &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: name, DesiredCapacity: aws.Int32(2)}))
		s.settled()
		must(api.SuspendProcesses(s.t.Context(), &autoscaling.SuspendProcessesInput{AutoScalingGroupName: name, ScalingProcesses: launch}))
		s.failedWith(s.runAs(s.Connect(), migrate.Options{}, backTo("")),
			"the groups and Cluster Autoscaler are serving", "Deployment/default/big", "group apps has only 2 of 3 nodes ready")
		s.assertOnKarpenter("big", 1)
		must(api.ResumeProcesses(s.t.Context(), &autoscaling.ResumeProcessesInput{AutoScalingGroupName: name, ScalingProcesses: launch}))
		s.run(backTo(""))
		s.assertNoTrace()
	})
}

func TestTheDrainsOwnSuspensionOfLaunchIsNoFault(t *testing.T) {
	newScene(t, everyStep(), "groups: {own: {standby: 1}}").play(t, func(s *simulated) {
		s.run(through(plan.Drain))
		if own := factsOf(s.Snapshot())["group own"]; !strings.Contains(own, "Launch") {
			s.t.Fatalf("the drain should have suspended Launch, and the group is %s", own)
		}
		s.assertNextPhase("way-back", "pass", "")
		if s.planAgain(); len(findingsWithCode(s.plan, "group-cannot-launch")) > 0 {
			s.t.Error("a new plan warns of the drain's own change")
		}
	})
}
