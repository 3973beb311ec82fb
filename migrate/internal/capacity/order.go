package capacity

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
)

// ServeInOrder hands the room of later needs to earlier ones that wait for the same kind of room. The scheduler
// keeps no such order, and a node that lacks room for one pod would hold its place through a further boot.
func (c *Reserver) ServeInOrder(view *cluster.View, needs []Need) {
	var placed []string
	for _, need := range needs {
		if c.NodeFor(view, need) != nil {
			placed = append(placed, need.key())
		}
	}
	for _, need := range needs {
		if len(placed) > 0 && placed[0] == need.key() {
			placed = placed[1:]
			continue
		}
		early, found := c.held[need.key()]
		for i, key := range slices.Backward(placed) {
			if late := c.held[key]; found && equality.Semantic.DeepEqual(early.pod.Spec, late.pod.Spec) {
				early.standsFor, late.standsFor = late.standsFor, early.standsFor
				c.held[need.key()], c.held[key] = late, early
				placed = slices.Delete(placed, i, i+1)
				break
			}
		}
	}
}
