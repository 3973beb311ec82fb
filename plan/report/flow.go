package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// The geometry of the picture, in SVG units.
const (
	flowWidth    = 1040
	groupWidth   = 420
	poolWidth    = 420
	boxHeight    = 52
	boxPitch     = 64
	flowTop      = 28
	widestBand   = 36
	thinnestBand = 2
	// The room that one letter of a box's text needs.
	titleLetter, detailLetter = 11, 7
)

// flow is the picture of groups, on the left, flowing into pools.
type flow struct {
	// Width has room for the outlines.
	Width, Height, RightX int
	Boxes                 []box
	Bands                 []band
}

type box struct {
	X, Y, Width, Height int
	// Title and Detail are cut to fit. Tooltip is whole.
	Title, Detail, Tooltip string
	Badge                  span
	// Remains marks what is left of a group, as opposed to a pool.
	Remains bool
}

type band struct {
	Path  string
	Width int
	Tone  tone
}

func flowOf(p *plan.Plan) flow {
	pools := map[string]*karpv1.NodePool{}
	for _, object := range finalObjects(p) {
		if object.NodePool != nil {
			pools[object.NodePool.Name] = object.NodePool
		}
	}
	largest := 1
	for _, group := range p.Groups {
		largest = max(largest, group.Nodes)
	}

	f := flow{Width: flowWidth + 2, RightX: flowWidth - poolWidth}
	rowOf := map[string]int{}
	left, right := 0, 0
	for _, group := range p.Groups {
		// A group and its first new pool share a row, so most bands run straight.
		if !slices.ContainsFunc(group.Pools, func(name string) bool { _, drawn := rowOf[name]; return drawn }) {
			left = max(left, right)
			right = left
		}
		verdict := groupVerdict(group)
		source := newBox(0, left, groupWidth, group.Name, joinPresent(" · ", wording.Count(group.Nodes, "node"), groupKind(group), group.Owner))
		source.Badge = verdict
		f.Boxes = append(f.Boxes, source)
		var rows []int
		for _, name := range group.Pools {
			if _, drawn := rowOf[name]; !drawn {
				rowOf[name] = right
				detail := poolDetail(pools[name])
				if group.ExistingPool {
					detail = "your NodePool, left as it is"
				}
				f.Boxes = append(f.Boxes, newBox(f.RightX, right, poolWidth, name, detail))
				right++
			}
			rows = append(rows, rowOf[name])
		}
		if rest := remainder(group); rest != "" {
			remains := newBox(f.RightX, right, poolWidth, group.Name, rest)
			remains.Remains = true
			f.Boxes, rows = append(f.Boxes, remains), append(rows, right)
			right++
		}
		// The bands leave a group side by side, and together are as wide as it is large.
		thickness := max(thinnestBand, widestBand*group.Nodes/largest/max(1, len(rows)))
		for i, row := range rows {
			colour := verdict.Tone
			if i >= len(group.Pools) {
				colour = muted
			}
			offset := thickness*i - thickness*(len(rows)-1)/2
			f.Bands = append(f.Bands, newBand(middleOf(left)+offset, middleOf(row), thickness, colour))
		}
		left++
	}
	f.Height = flowTop + max(left, right)*boxPitch
	return f
}

func newBox(x, row, width int, title, detail string) box {
	return box{
		X: x, Y: flowTop + row*boxPitch, Width: width, Height: boxHeight,
		Title: clip(title, width/titleLetter), Detail: clip(detail, width/detailLetter), Tooltip: title + ": " + detail,
	}
}

func middleOf(row int) int { return flowTop + row*boxPitch + boxHeight/2 }

func newBand(y1, y2, thickness int, colour tone) band {
	const x1, x2 = groupWidth, flowWidth - poolWidth
	const bend = (x1 + x2) / 2
	return band{fmt.Sprintf("M%d %d C%d %d %d %d %d %d", x1, y1, bend, y1, bend, y2, x2, y2), thickness, colour}
}

func poolDetail(pool *karpv1.NodePool) string {
	if pool == nil {
		return ""
	}
	values := map[string][]string{}
	for _, requirement := range pool.Spec.Template.Spec.Requirements {
		if requirement.Operator == corev1.NodeSelectorOpIn {
			values[requirement.Key] = requirement.Values
		}
	}
	zones := ""
	if n := len(values[corev1.LabelTopologyZone]); n > 0 {
		zones = wording.Count(n, "zone")
	}
	types := cmp.Or(wording.First(2, values[corev1.LabelInstanceTypeStable]), "types by attribute")
	return joinPresent(" · ", strings.Join(values[karpv1.CapacityTypeLabelKey], " or "), zones, types)
}
