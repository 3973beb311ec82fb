package report

import (
	"fmt"
	"html"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

const (
	// commentLimit is GitHub's, in characters. Bytes are counted, which can only be more.
	commentLimit = 65536
	// cutNoticeRoom is held back for saying what was cut.
	cutNoticeRoom = 500
	// inlineLimit keeps one huge value from crowding out everything else.
	inlineLimit = 1500
	// titleLimit does the same for the title of a section.
	titleLimit = 200
	// fairShare is what a section may take before the later ones have had any.
	fairShare = 8000
)

// section is a folded part of a comment. Its items are Markdown, and are cut from the end.
type section struct {
	title, remark string
	// noun names an item.
	noun   string
	open   bool
	header string
	items  []string
}

func tableSection(title, noun string, t table) section {
	row := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	return section{
		title: title, noun: noun,
		header: row(t.Header) + strings.Repeat("|---", len(t.Header)) + "|\n",
		items: mapped(t.Rows, func(cells []span) string {
			return row(mapped(cells, func(cell span) string { return inline(cell.Text) }))
		}),
	}
}

func (s section) opening() string {
	tag, remark := "<details>", s.remark
	if s.open {
		tag = "<details open>"
	}
	if remark == "" {
		remark = fmt.Sprint(len(s.items))
	}
	text := func(raw string) string { return summaryEscaper.Replace(html.EscapeString(clip(raw, titleLimit))) }
	return fmt.Sprintf("\n%s<summary><b>%s</b> (%s)</summary>\n\n%s", tag, text(s.title), text(remark), s.header)
}

func (s section) closing(shown int) string {
	if shown < len(s.items) {
		return fmt.Sprintf("\n_%s cut._\n\n</details>\n", wording.Count(len(s.items)-shown, "more "+s.noun))
	}
	return "\n</details>\n"
}

// share returns how many items of each section fit in the room.
func share(room int, sections []section) []int {
	shown := make([]int, len(sections))
	for _, most := range []int{fairShare, commentLimit} {
		for i, s := range sections {
			for spent := 0; shown[i] < len(s.items); shown[i]++ {
				cost := len(s.items[shown[i]])
				if shown[i] == 0 {
					cost += len(s.opening()) + len(s.closing(0))
				}
				if spent += cost; cost > room || spent > most {
					break
				}
				room -= cost
			}
		}
	}
	return shown
}

// comment lays out the head and as much of the sections as fits. Command prints the rest.
func comment(head string, sections []section, command string) string {
	shown := share(commentLimit-cutNoticeRoom-len(head), sections)
	var out strings.Builder
	var nouns []string
	cut := map[string]int{}
	for i, s := range sections {
		if shown[i] > 0 {
			out.WriteString(s.opening() + strings.Join(s.items[:shown[i]], "") + s.closing(shown[i]))
		}
		if left := len(s.items) - shown[i]; left > 0 {
			if cut[s.noun] == 0 {
				nouns = append(nouns, s.noun)
			}
			cut[s.noun] += left
		}
	}
	if len(nouns) > 0 {
		counts := mapped(nouns, func(noun string) string { return wording.Count(cut[noun], noun) })
		head += fmt.Sprintf("\n> Cut to fit one comment: %s. `%s %s` prints everything as text.\n", strings.Join(counts, ", "), program, command)
	}
	return head + out.String()
}

// Renderers differ on whether a summary holds Markdown. Entities are text either way.
var summaryEscaper = strings.NewReplacer("*", "&#42;", "_", "&#95;", "[", "&#91;", "`", "&#96;", `\`, "&#92;", "@", "@<!---->")

var markdownEscaper = strings.NewReplacer(
	"&", "&amp;", "<", "&lt;", ">", "&gt;", "\n", "<br>", "\t", " ",
	`\`, `\\`, "|", `\|`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "~", `\~`, "$", `\$`, "#", `\#`,
	// An empty comment keeps "al2023@latest" from notifying a user, and a URL from becoming a link.
	"@", "@<!---->", "://", ":<!---->//",
)

// inline makes text safe within a line or a table cell of Markdown.
func inline(text string) string {
	text = strings.TrimSpace(text)
	if len(text) > inlineLimit {
		text = strings.ToValidUTF8(text[:inlineLimit], "") + "… (cut)"
	}
	return markdownEscaper.Replace(escapeLines(text))
}
