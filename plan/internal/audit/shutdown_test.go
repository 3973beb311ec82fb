package audit

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func webService(c *cluster) {
	c.Services = append(c.Services, parse[corev1.Service](`{metadata: {name: web, namespace: shop}, spec: {selector: {app: web}}}`))
}

func TestShutdown(t *testing.T) {
	grace := func(seconds int) func(*cluster) {
		return podSpec(fmt.Sprint("terminationGracePeriodSeconds: ", seconds))
	}
	spot := func(c *cluster) {
		c.addPool("cheap", `{requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]}`)
	}
	preStop := func(hook string) func(*cluster) {
		return func(c *cluster) { c.app().Lifecycle = parse[corev1.Lifecycle](`preStop: ` + hook) }
	}
	script := func(text string) func(*cluster) { return preStop(`{exec: {command: [/bin/sh, -c, "` + text + `"]}}`) }
	unprobed := func(c *cluster) { c.app().ReadinessProbe = nil }
	portless := func(c *cluster) { c.app().Ports = nil }
	volume := func(source, mount string) func(*cluster) {
		return func(c *cluster) {
			c.web.Spec.Template.Spec.Volumes = *parse[[]corev1.Volume](`[{name: data, ` + source + `}]`)
			c.app().VolumeMounts = *parse[[]corev1.VolumeMount](`[{name: data, ` + mount + `}]`)
		}
	}
	annotate := func(key, value string) func(*cluster) {
		return func(c *cluster) { c.web.Spec.Template.Annotations = map[string]string{key: value} }
	}
	check(t, []scenario{
		{"grace-period-long", "is 1 hour.", grace(3600), misses{"a second less": grace(3599), "it stays": stays}},
		{"grace-period-exceeds-spot", "NodePool cheap", all(spot, grace(121)), misses{
			"two minutes": grace(120), "on demand": func(c *cluster) { c.pools = c.pools[:1] },
		}},
		{"prestop-outlasts-grace", "sleeps for 30 seconds", preStop(`{sleep: {seconds: 30}}`), misses{"a longer grace period": grace(31)}},
		{"prestop-outlasts-grace", "sleeps for 45 seconds", preStop(`{exec: {command: [/bin/sleep, "45"]}}`), nil},
		{"prestop-outlasts-grace", "sleeps for 80 seconds", script(`sleep 20; deregister && sleep 1m`), misses{
			"a short sleep": script(`sleep 5; echo sleep 90`), "in the background": script(`sleep 90 &`),
			"only sometimes": script(`if busy; then sleep 90; fi`), "not a script": script(`sleep 90 (`), "a variable": script(`sleep $DELAY`),
		}},
		{"no-readiness-probe", "no readiness probe", unprobed, misses{
			"a worker with no port": portless, "a readiness gate": podSpec(`readinessGates: [{conditionType: target-health}]`),
			"only a metrics port": func(c *cluster) { c.app().Ports[0].Name = "http-metrics" },
		}},
		{"no-readiness-probe", "no readiness probe", all(unprobed, portless, webService), misses{
			"the Service selects others": func(c *cluster) { c.Services[0].Spec.Selector["track"] = "canary" },
		}},
		{"local-data-lost", "emptyDir data", volume(`emptyDir: {}`, `mountPath: /var/lib/db`), misses{
			"scratch space": volume(`emptyDir: {}`, `mountPath: /tmp`), "memory": volume(`emptyDir: {medium: Memory}`, `mountPath: /data`),
			"safe to evict": annotate(workload.SafeToEvict, "true"), "a disposable volume": annotate(workload.SafeToEvict+"-local-volumes", "other,data"),
		}},
		{"local-data-lost", "hostPath /mnt/db", volume(`hostPath: {path: /mnt/db}`, `mountPath: /db`), misses{
			"read-only": volume(`hostPath: {path: /mnt/db}`, `mountPath: /db, readOnly: true`),
			"a socket":  volume(`hostPath: {path: /var/run/docker.sock}`, `mountPath: /docker`),
		}},
		{"local-data-lost", "local volume nvme", all(volume(`persistentVolumeClaim: {claimName: db}`, `mountPath: /db`), func(c *cluster) {
			c.Claims = append(c.Claims, parse[corev1.PersistentVolumeClaim](`{metadata: {name: db, namespace: shop}, spec: {volumeName: nvme}}`))
			c.Volumes = append(c.Volumes, parse[corev1.PersistentVolume](`{metadata: {name: nvme}, spec: {local: {path: /mnt/nvme}}}`))
		}), misses{"a network volume": func(c *cluster) { c.Volumes[0].Spec.Local = nil }}},
	})
}
