package report

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"
	"golang.org/x/term"
)

const screenWidth = 100

// tone is the meaning that a colour carries. In HTML it is a class name.
type tone string

const (
	plain   tone = ""
	strong  tone = "strong"
	muted   tone = "muted"
	good    tone = "good"
	caution tone = "caution"
	bad     tone = "bad"
	neutral tone = "neutral"
)

// span is text in one tone. It is escaped when it is written.
type span struct {
	Text string
	Tone tone
}

func say(format string, args ...any) span { return span{Text: fmt.Sprintf(format, args...)} }

// screen collects terminal output. Text reaches it only as spans, so none goes unescaped.
type screen struct {
	out    strings.Builder
	lines  int
	styles map[tone]lipgloss.Style
}

func newScreen(w io.Writer) *screen {
	file, isFile := w.(interface{ Fd() uintptr })
	if !isFile || !term.IsTerminal(int(file.Fd())) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return &screen{}
	}
	// With the profile and background given, lipgloss never asks the terminal about them.
	renderer := lipgloss.NewRenderer(io.Discard)
	renderer.SetColorProfile(termenv.ANSI)
	renderer.SetHasDarkBackground(true)
	base := renderer.NewStyle().TabWidth(lipgloss.NoTabConversion)
	return &screen{styles: map[tone]lipgloss.Style{
		strong:  base.Bold(true),
		muted:   base.Faint(true),
		good:    base.Foreground(lipgloss.Color("2")),
		caution: base.Foreground(lipgloss.Color("3")),
		bad:     base.Foreground(lipgloss.Color("1")),
		neutral: base.Foreground(lipgloss.Color("6")),
	}}
}

func (s *screen) flush(w io.Writer) error {
	_, err := io.WriteString(w, s.out.String())
	return err
}

func (s *screen) paint(spans []span) string {
	var line strings.Builder
	for _, part := range spans {
		text := escapeExcept(part.Text, "\t")
		if style, styled := s.styles[part.Tone]; styled && text != "" {
			text = style.Render(text)
		}
		line.WriteString(text)
	}
	return line.String()
}

func (s *screen) emit(line string) {
	s.out.WriteString(line)
	s.out.WriteByte('\n')
	s.lines++
}

func (s *screen) line(spans ...span) { s.emit(s.paint(spans)) }

// clipped writes one line, cut at the edge of the screen.
func (s *screen) clipped(spans ...span) { s.emit(ansi.Truncate(s.paint(spans), screenWidth, "…")) }

func (s *screen) heading(title string) {
	s.line()
	s.line(span{title, strong})
}

// paragraph writes text after a lead, wrapped under its own first word.
func (s *screen) paragraph(lead span, text string) {
	indent := width(lead.Text)
	for _, line := range wrap(text, screenWidth-indent) {
		s.line(lead, span{Text: line})
		lead = span{Text: strings.Repeat(" ", indent)}
	}
}

func width(text string) int { return ansi.StringWidth(Escape(text)) }

// table is rows of cells under a header, for any format.
type table struct {
	Header []string
	Rows   [][]span
}

// table aligns the columns, and hands each row to write.
func (s *screen) table(t table, write func(...span)) {
	rows := t.Rows
	if len(t.Header) > 0 {
		header := make([]span, len(t.Header))
		for i, title := range t.Header {
			header[i] = span{strings.ToUpper(title), muted}
		}
		rows = append([][]span{header}, rows...)
	}
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], width(cell.Text))
		}
	}
	for _, row := range rows {
		var line []span
		gap := 2
		for i, cell := range row {
			if cell.Text != "" {
				line = append(line, span{Text: strings.Repeat(" ", gap)}, span{Escape(cell.Text), cell.Tone})
				gap = 0
			}
			gap += widths[i] - width(cell.Text) + 2
		}
		write(line...)
	}
}
