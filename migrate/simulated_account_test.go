package migrate_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// answerOf returns one check of the next phase's preflight, as a line for each answer.
func (s *simulated) answerOf(name string, operator *simulation.Operator) (lines string) {
	s.t.Helper()
	err := s.runAs(operator, migrate.Options{}, func(_ *simulated, m *migrate.Migration) error {
		_, checks, err := m.Preflight(s.t.Context())
		for _, check := range checks {
			if check.Name == name {
				lines += check.Result + ": " + check.Message + "; " + check.Fix + "\n"
			}
		}
		return err
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return lines
}

func (s *simulated) wantAnswer(got, result string, phrases ...string) {
	s.t.Helper()
	if !strings.HasPrefix(got, result+": ") || strings.Count(got, "\n") != 1 || !lo.EveryBy(phrases, func(p string) bool { return strings.Contains(got, p) }) {
		s.t.Errorf("got %q, want %s with %q", got, result, phrases)
	}
}

func TestOnlyACertainDenialFailsThePermissionCheck(t *testing.T) {
	const byTag = "aws:ResourceTag/team"
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		s.run(through("shift-1"))
		for _, test := range []struct {
			serviceControl bool
			keys, denied   []string
			result, says   string
		}{
			{true, nil, nil, "unknown", "eks:UpdateNodegroupConfig (a service control policy)"},
			{false, []string{byTag}, nil, "unknown", "autoscaling:SuspendProcesses (a condition on " + byTag + ")"},
			{false, []string{"aws:RequestedRegion"}, nil, "pass", ""},
			{false, []string{byTag}, []string{"autoscaling:ResumeProcesses"}, "fail", "denies you autoscaling:ResumeProcesses on"},
		} {
			operator := s.Connect()
			operator.ServiceControl, operator.ContextKeys, operator.Denied = test.serviceControl, test.keys, test.denied
			s.wantAnswer(s.answerOf("aws-permissions", operator), test.result, test.says)
		}
	})
}

func TestNodeAccessGoesByThePoolsSystem(t *testing.T) {
	const linux, windows = "system:nodes", "system:nodes, eks:kube-proxy-windows"
	for name, test := range map[string]struct {
		amiType       ekstypes.AMITypes
		entry, mapped string
		result        string
		says          []string
	}{
		"its own entry":     {"WINDOWS_CORE_2022_x86_64", "EC2_WINDOWS", "", "pass", nil},
		"a Linux entry":     {"WINDOWS_CORE_2022_x86_64", "EC2_LINUX", windows, "fail", []string{"overrides aws-auth", "no DNS", "--type EC2_WINDOWS"}},
		"a Linux mapping":   {"WINDOWS_FULL_2019_x86_64", "", linux, "fail", []string{"without the group eks:kube-proxy-windows", "--type EC2_WINDOWS"}},
		"mapped for now":    {"WINDOWS_CORE_2022_x86_64", "", windows, "warn", []string{"out of aws-auth", "--type EC2_WINDOWS"}},
		"nothing":           {"WINDOWS_CORE_2022_x86_64", "", "", "fail", []string{"could not join", "--type EC2_WINDOWS"}},
		"Linux, mapped":     {"AL2023_x86_64_STANDARD", "", linux, "warn", []string{"--type EC2_LINUX"}},
		"Linux, overridden": {"AL2023_x86_64_STANDARD", "STANDARD", linux, "fail", []string{"overrides aws-auth", "could not join"}},
	} {
		t.Run(name, func(t *testing.T) {
			const role = "arn:aws:iam::111122223333:role/apps"
			c := fixtures.NewCluster("access")
			c.AWS.Cluster.AccessConfig.AuthenticationMode = ekstypes.AuthenticationModeApiAndConfigMap
			c.AddSystemGroup()
			c.AddGroup(fixtures.Group{Name: "apps", Role: "apps"})
			c.AWS.Nodegroups[1].AmiType = test.amiType
			c.AWS.AccessEntries = lo.Reject(c.AWS.AccessEntries, func(e ekstypes.AccessEntry, _ int) bool { return *e.PrincipalArn == role })
			if test.entry != "" {
				c.AWS.AccessEntries = append(c.AWS.AccessEntries, ekstypes.AccessEntry{PrincipalArn: aws.String(role), Type: &test.entry})
			}
			c.AddConfigMap("aws-auth", map[string]string{"mapRoles": "- rolearn: " + role + "\n  groups: [" + test.mapped + "]\n"})
			newScene(t, c, "").play(t, func(s *simulated) {
				s.run(through(plan.Protect))
				s.wantAnswer(s.answerOf("node-access", s.Connect()), test.result, test.says...)
			})
		})
	}
}

func TestAnIsolatedClusterNeedsItsInstanceProfile(t *testing.T) {
	for _, exists := range []bool{false, true} {
		c := everyStep()
		role := *c.AWS.Nodegroups[1].NodeRole
		name := "karpenter-" + role[strings.LastIndex(role, "/")+1:]
		if exists {
			c.AWS.InstanceProfiles = append(c.AWS.InstanceProfiles, iamtypes.InstanceProfile{InstanceProfileName: &name, Roles: []iamtypes.Role{{Arn: &role}}})
		}
		newScene(t, c, "isolatedVPC: true\n").play(t, func(s *simulated) {
			s.run(through(plan.Protect))
			if exists {
				s.run(through(plan.Coexist))
			} else {
				s.refused(through(plan.Coexist), "instance profile "+name+" does not exist")
			}
		})
	}
}

func TestADrainDoesNotFillAWarmPool(t *testing.T) {
	c := everyStep()
	for _, name := range []string{"managed", "own"} {
		asg := c.ASG(name)
		asg.WarmPoolConfiguration, asg.WarmPoolSize = &asgtypes.WarmPoolConfiguration{}, aws.Int32(*asg.MaxSize-*asg.DesiredCapacity)
	}
	newScene(t, c, "").play(t, func(s *simulated) {
		s.run(through(plan.Drain))
		for i, asg := range s.Snapshot().AWS.AutoScalingGroups {
			if was := s.start.AWS.AutoScalingGroups[i]; aws.ToInt32(asg.WarmPoolSize) != aws.ToInt32(was.WarmPoolSize) {
				s.t.Errorf("the warm pool of %s went from %d to %d", *asg.AutoScalingGroupName, *was.WarmPoolSize, *asg.WarmPoolSize)
			}
		}
		s.wantAnswer(s.answerOf("way-back", s.Connect()), "pass")
		s.run(backTo(""))
		s.assertAsItBegan()
	})
}

func TestRetireAndDeletionProtection(t *testing.T) {
	for name, test := range map[string]struct {
		group             string
		level             asgtypes.DeletionProtection
		warmPool, refused bool
	}{
		"none":                   {"own", "none", true, false},
		"force, with a standby":  {"own", "prevent-force-deletion", false, false},
		"force, and a warm pool": {"own", "prevent-force-deletion", true, true},
		"force, managed":         {"managed", "prevent-force-deletion", false, true},
		"all":                    {"own", "prevent-all-deletion", false, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := everyStep()
			asg := c.ASG(test.group)
			if asg.DeletionProtection = test.level; test.warmPool {
				asg.WarmPoolConfiguration = &asgtypes.WarmPoolConfiguration{}
			}
			newScene(t, c, "groups: {own: {standby: 1}}\n").play(t, func(s *simulated) {
				s.run(through(plan.Finalize))
				if test.refused {
					s.refused(through(plan.Retire), "group "+test.group+" has the deletion protection "+string(test.level), "--deletion-protection none")
					return
				}
				s.run(through(plan.Retire))
				s.assertRetired()
			})
		})
	}
}

func TestAMixedGroupStaysWithinItsOnDemandShare(t *testing.T) {
	for _, settings := range []string{"strategy: cordon\n", "strategy: taint\n"} {
		c := fixtures.NewCluster("mixed")
		c.AddSystemGroup()
		c.AddGroup(fixtures.Group{Name: "mixed", SelfManaged: true, Nodes: 8, Max: 10, Distribution: &asgtypes.InstancesDistribution{
			OnDemandBaseCapacity: aws.Int32(1), OnDemandPercentageAboveBaseCapacity: aws.Int32(0),
		}})
		c.AddDeployment(fixtures.Workload{Name: "web", Replicas: 5, CPU: "1200m", Group: "mixed"})
		c.AddStatefulSet(fixtures.Workload{Name: "queue", Replicas: 3, CPU: "1200m", Group: "mixed"}, "")
		for _, node := range c.Kubernetes.Nodes {
			// A label from the user data, which is the same whatever the instance.
			node.Labels["node.kubernetes.io/lifecycle"] = "on-demand"
		}
		newScene(t, c, settings).play(t, func(s *simulated) {
			s.run(through(plan.Finalize))
			// A pod that was sent back to its zone has left a node for Karpenter to remove.
			time.Sleep(15 * time.Minute)
			byPool := map[string]int{}
			for _, node := range s.settled().Kubernetes.Nodes {
				byPool[node.Labels["karpenter.sh/nodepool"]]++
			}
			if byPool["mixed-on-demand"] != 1 || byPool["mixed"] != 7 {
				s.t.Errorf("with %s the pools have %v, want one on-demand node and seven spot", settings, byPool)
			}
		})
	}
}
