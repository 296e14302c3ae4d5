package window

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/tool"
)

const matchesPerSearch = 20

// archive holds the whole text of what the model is no longer shown whole.
type archive struct {
	ids   []string // oldest first
	texts map[string]string
}

// keep archives a text unless its ID is already there, and returns the whole text of that ID.
func (a *archive) keep(id, text string) string {
	if whole, ok := a.texts[id]; ok {
		return whole
	}
	if a.texts == nil {
		a.texts = map[string]string{}
	}
	a.ids = append(a.ids, id)
	a.texts[id] = text
	return text
}

// truncate archives a result, and returns its first bytes with a note on the rest.
func (a *archive) truncate(callID, text string, bytes int) string {
	whole := a.keep(callID, text)
	head := clip.Bytes(whole, bytes)
	return fmt.Sprintf("%s\n[Cut: this is the first %d of %d bytes. For the rest call %s with id %q and an offset or a search.]",
		head, len(head), len(whole), ReadResultTool, callID)
}

// read answers the model's helper tool, in about size bytes.
func (a *archive) read(id, search string, offset, size int) *tool.Result {
	whole, ok := a.texts[id]
	switch {
	case id == "" && search != "":
		return a.searchAll(literal(search), size)
	case id == "":
		return tool.Error("Give an id, a search, or both.")
	case !ok:
		return tool.Error(fmt.Sprintf("No result with id %q was cut or removed.", clip.Bytes(id, 100)))
	case offset < 0 || offset >= len(whole):
		return tool.Error(fmt.Sprintf("The offset must be from 0 to %d.", len(whole)-1))
	}
	offset = len(clip.Bytes(whole, offset))
	if search != "" {
		return searchFrom(whole, offset, literal(search), size)
	}
	part := clip.Bytes(whole[offset:], max(size, utf8.UTFMax))
	return tool.Text(fmt.Sprintf("%s\n[Bytes %d to %d of %d.]", part, offset, offset+len(part), len(whole)))
}

func literal(text string) *regexp.Regexp {
	return regexp.MustCompile("(?i)" + regexp.QuoteMeta(strings.ToValidUTF8(clip.Bytes(text, 500), "\uFFFD")))
}

// searchFrom lists the matches from an offset on, and says where those that it leaves out begin.
func searchFrom(whole string, offset int, pattern *regexp.Regexp, size int) *tool.Result {
	var out strings.Builder
	for i, match := range pattern.FindAllStringIndex(whole[offset:], matchesPerSearch+1) {
		at := offset + match[0]
		line := fmt.Sprintf("[at byte %d] %s\n", at, around(whole, at, offset+match[1]))
		if i == matchesPerSearch || i > 0 && out.Len()+len(line) > size {
			fmt.Fprintf(&out, "[There are more matches: search again with offset %d.]", at)
			break
		}
		out.WriteString(line)
	}
	return tool.Text(cmp.Or(out.String(), "No match."))
}

// searchAll lists the first match in each text, the newest text first.
func (a *archive) searchAll(pattern *regexp.Regexp, size int) *tool.Result {
	var out strings.Builder
	listed := 0
	for _, id := range slices.Backward(a.ids) {
		match := pattern.FindStringIndex(a.texts[id])
		if match == nil {
			continue
		}
		line := fmt.Sprintf("[id %s, first at byte %d] %s\n", id, match[0], around(a.texts[id], match[0], match[1]))
		if listed == matchesPerSearch || listed > 0 && out.Len()+len(line) > size {
			out.WriteString("[Older ones match too: search for a longer text.]")
			break
		}
		out.WriteString(line)
		listed++
	}
	return tool.Text(cmp.Or(out.String(), "No match."))
}

func around(whole string, from, to int) string {
	return strings.ToValidUTF8(whole[max(0, from-100):min(len(whole), to+200)], "")
}
