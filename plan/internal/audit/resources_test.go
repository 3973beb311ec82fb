package audit

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/utils/ptr"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func resources(text string) func(*cluster) {
	return func(c *cluster) { c.app().Resources = *parse[corev1.ResourceRequirements](text) }
}

func TestResources(t *testing.T) {
	sidecar := podSpec(`initContainers: [{name: proxy, restartPolicy: Always}]`)
	scalesOn := func(target string) func(*cluster) {
		return hpa(`metrics: [{type: Resource, resource: {name: memory, target: {type: ` + target + `}}}]`)
	}
	scalesOnContainer := func(name string) func(*cluster) {
		return hpa(`metrics: [{type: ContainerResource, containerResource: {name: cpu, container: ` + name + `, target: {type: Utilization}}}]`)
	}
	check(t, []scenario{
		{"no-requests", "no CPU and no memory", resources(`{}`), misses{
			"a limit stands in": resources(`limits: {memory: 1Gi}`), "pod-level requests": podSpec(`resources: {requests: {cpu: 1}}`), "it stays": stays,
			"a LimitRange gave its pods some": func(c *cluster) {
				c.run(c.web, "a1")
				c.Pods[0].Spec.Containers[0].Resources = *parse[corev1.ResourceRequirements](`requests: {cpu: 1}`)
			},
		}},
		{"sidecar-without-requests", "container proxy", sidecar, misses{
			"an init container that ends": func(c *cluster) { c.web.Spec.Template.Spec.InitContainers[0].RestartPolicy = nil },
		}},
		{"memory-request-far-below-limit", "requests 256Mi of memory and may use 1Gi", resources(`{requests: {memory: 256Mi}, limits: {memory: 1Gi}}`), misses{
			"under four times": resources(`{requests: {memory: 257Mi}, limits: {memory: 1Gi}}`),
			"a small gap":      resources(`{requests: {memory: 16Mi}, limits: {memory: 128Mi}}`),
			"only a limit":     resources(`{limits: {memory: 1Gi}}`),
		}},
		{"memory-unit-mistake", "400m, which is 0.4 bytes", resources(`requests: {memory: 400m}`), misses{
			"megabytes": resources(`requests: {memory: 400M}`), "1.2Gi as the API server writes it": resources(`requests: {memory: 1288490188800m}`),
		}},
		{"memory-unit-mistake", "512 bytes", resources(`{requests: {memory: 1Gi}, limits: {memory: 512}}`), nil},
		{"hpa-without-request", "requests no memory", all(resources(`requests: {cpu: 1}`), scalesOn("Utilization")), misses{
			"an absolute target": scalesOn("AverageValue"), "a request": resources(`requests: {memory: 1Gi}`),
		}},
		{"hpa-without-request", "container proxy requests no cpu", all(sidecar, hpa(`minReplicas: 3`)), nil},
		{"hpa-without-request", "container proxy", all(sidecar, scalesOnContainer("proxy")), misses{"another container": scalesOnContainer("app")}},
	})
}

func priorityClass(fields string) func(*cluster) {
	return func(c *cluster) {
		c.PriorityClasses = []*schedulingv1.PriorityClass{parse[schedulingv1.PriorityClass](`{metadata: {name: special}, ` + fields + `}`)}
		c.setPod(`priorityClassName: special`)
	}
}

func TestPriorities(t *testing.T) {
	check(t, []scenario{
		{"priority-was-expendable", "priority of -11", priorityClass(`value: -11`), misses{
			"at the cutoff": priorityClass(`value: -10`), "a lower cutoff": func(c *cluster) { c.cutoff = ptr.To[int32](-100) },
			"no autoscaler": func(c *cluster) { c.cutoff = nil },
		}},
		{"priority-preempts", "Deployment/shop/batch (priority 0)", all(priorityClass(`value: 1000`), func(c *cluster) { c.addDeployment("batch") }), misses{
			"it waits instead":   priorityClass(`value: 1000, preemptionPolicy: Never`),
			"all have the class": priorityClass(`value: 1000, globalDefault: true`),
			"a built-in class":   podSpec(`{priorityClassName: system-cluster-critical, priority: 2000000000}`),
			"nobody to preempt":  func(c *cluster) { c.moves["batch"] = workload.Stay },
		}},
	})
}
