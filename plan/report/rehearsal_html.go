package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/plan/rehearsal"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

//go:embed rehearsal.html
var rehearsalText string

type rehearsalPage struct {
	*rehearsal.Report
	Word              span
	Sentence, Consent string
	Facts             []fact
	Causes            []topic
	Timeline          *timeline
	Table, Fleets     table
}

// The timeline's measures, in the units of its viewBox.
const (
	timelineWidth, timelineLeft, timelineTop = 1040.0, 150.0, 36.0
	// Lanes grow thinner, down to a line, to keep the picture about this high.
	lanesHeight, widestLane, laneGap = 800.0, 11.0, 8.0
	// drawnMoves is the most moves that are drawn. Beyond it they are an even sample.
	drawnMoves = 2000
)

// timeline has time across, a lane for each node, and a line for each pod that moved.
type timeline struct {
	Height, Bar   float64
	Stages, Lanes []stripe
	Labels, Ticks []stripe
	Moves         []hop
	Caption       string
}

// stripe is a stretch of time, or a text at a place.
type stripe struct {
	X, Y, Width float64
	Tone        tone
	Text, Title string
	// Cordoned is the width of its end, in which the node took no new pod.
	Cordoned float64
}

// End is where the bar's cordoned part begins.
func (b stripe) End() float64 { return tenth(b.X + b.Width - b.Cordoned) }

type hop struct {
	X1, Y1, X2, Y2 float64
	Title          string
}

func tenth(value float64) float64 { return math.Round(10*value) / 10 }

func timelineOf(r *rehearsal.Report) *timeline {
	if len(r.Stages) == 0 || len(r.Nodes) == 0 {
		return nil
	}
	end := max(r.Stages[len(r.Stages)-1].Ended, 1)
	x := func(seconds float64) float64 {
		return tenth(timelineLeft + min(seconds/end, 1)*(timelineWidth-timelineLeft))
	}
	lane := min(max(lanesHeight/float64(len(r.Nodes)), 1), widestLane)
	t := &timeline{Bar: tenth(lane * 0.7)}
	middles := t.addLanes(r.Nodes, lane, end, x)
	for i, s := range r.Stages {
		b := stripe{X: x(s.Began), Y: float64(12 + 14*(i%2)), Width: tenth(x(s.Ended) - x(s.Began)), Text: s.Name, Tone: lo.Ternary(s.Done, muted, bad)}
		// A short stage has no room for its name.
		if b.Title = s.Name + ", " + secondsText(s.Ended-s.Began); i+2 < len(r.Stages) && x(r.Stages[i+2].Began)-b.X < float64(7*len(s.Name)) {
			b.Text = ""
		}
		t.Stages = append(t.Stages, b)
	}
	step := 30 * math.Ceil(end/300)
	for at := 0.0; at < end*0.96; at += step {
		t.Ticks = append(t.Ticks, stripe{X: x(at), Text: secondsText(at)})
	}
	every := 1 + (len(r.Moves)-1)/drawnMoves
	for i := 0; i < len(r.Moves); i += every {
		m := r.Moves[i]
		t.Moves = append(t.Moves, hop{x(m.Left), middles[m.From], x(m.Arrived), middles[m.To], fmt.Sprintf("%s: %s → %s", m.Subject, m.From, m.To)})
	}
	t.Caption = fmt.Sprintf("%s and %s%s.", wording.Count(len(r.Nodes), "node"), wording.Count(len(r.Moves), "move"),
		lo.Ternary(every > 1, fmt.Sprintf(", of which one in %d is drawn", every), ""))
	return t
}

// addLanes puts each pool under the group of its name, and returns the middle of each node's lane.
func (t *timeline) addLanes(nodes []rehearsal.Node, lane, end float64, x func(float64) float64) map[string]float64 {
	owner := func(n rehearsal.Node) string {
		return lo.Ternary(n.Pool != "", "pool "+n.Pool, cmp.Or(prefixed("group ", n.Group), "other nodes"))
	}
	nodes = slices.SortedStableFunc(slices.Values(nodes), func(a, b rehearsal.Node) int {
		return cmp.Or(cmp.Compare(a.Group+a.Pool, b.Group+b.Pool), cmp.Compare(a.Pool, b.Pool),
			cmp.Compare(lo.FromPtr(a.Joined), lo.FromPtr(b.Joined)), cmp.Compare(lo.FromPtrOr(a.Gone, end), lo.FromPtrOr(b.Gone, end)))
	})
	middles, y := map[string]float64{}, timelineTop
	for _, alike := range lo.PartitionBy(nodes, owner) {
		shade := lo.Ternary(alike[0].Pool != "", good, neutral)
		t.Labels = append(t.Labels, stripe{Y: tenth(y + laneGap), Text: clip(owner(alike[0]), 19), Title: owner(alike[0]), Tone: shade})
		for i, n := range alike {
			top, from, to := y+lane*float64(i), x(lo.FromPtr(n.Joined)), x(lo.FromPtrOr(n.Gone, end))
			b := stripe{X: from, Y: tenth(top), Width: tenth(to - from), Tone: shade, Title: n.Name + ", " + n.InstanceType}
			if n.Cordoned != nil {
				b.Cordoned = tenth(max(to-x(*n.Cordoned), 0))
			}
			t.Lanes, middles[n.Name] = append(t.Lanes, b), tenth(top+t.Bar/2)
		}
		y += max(lane*float64(len(alike)), laneGap) + laneGap
	}
	t.Height = tenth(y + 14)
	return middles
}

// RehearsalHTML writes a rehearsal's verdict as one page that loads nothing else.
func RehearsalHTML(w io.Writer, r *rehearsal.Report) error {
	content := rehearsalPage{
		Report: r, Consent: consentNotice(r), Facts: rehearsalFacts(r), Timeline: timelineOf(r),
		Table: rehearsedTable(r), Fleets: rehearsedFleets(r),
		Causes: mapped(r.Failures, func(f rehearsal.Failure) topic {
			return topic{Name: failureTitle(f), Summary: f.Message + prefixed("\nFix: ", f.Fix)}
		}),
	}
	content.Word, content.Sentence = rehearsalVerdict(r)
	return writePage(w, "rehearsal", content)
}
