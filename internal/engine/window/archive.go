package window

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/search"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const matchesPerSearch = 20

// archive holds the whole text of what the model is no longer shown whole.
type archive struct {
	ids   []string // oldest first
	texts map[string]archived
	// partial says that what was archived before a snapshot is missing, or has only its start and no place in ids.
	partial bool
}

type archived struct {
	Text string
	Size int // of the whole text
}

func (a *archive) empty() bool { return len(a.ids) == 0 && !a.partial }

// keep archives a text unless its ID is already there, and returns what is archived under that ID.
func (a *archive) keep(id, text string) archived {
	if whole, ok := a.texts[id]; ok {
		return whole
	}
	if a.texts == nil {
		a.texts = map[string]archived{}
	}
	a.ids = append(a.ids, id)
	a.texts[id] = archived{text, len(text)}
	return a.texts[id]
}

// keepMessage archives a result, or else a message's text and its calls.
func (a *archive) keepMessage(m *model.Message) {
	if m.Role == model.ToolResult {
		a.keep(m.CallID, model.TextOf(m.Parts))
		return
	}
	for _, text := range []string{model.TextOf(m.Parts), callsOf(m)} {
		if text != "" {
			a.keep(saidID(text), text)
		}
	}
}

// saidID names a message by its text, since only a result has an ID of its own.
func saidID(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("said_%x", sum[:5])
}

// callsOf returns a line for each call in a message.
func callsOf(m *model.Message) string {
	var lines []string
	for _, p := range m.Parts {
		if p.Type == model.CallPart {
			lines = append(lines, fmt.Sprintf("Called %s %s (result %s)", p.Name, p.Arguments, p.ID))
		}
	}
	return strings.Join(lines, "\n")
}

// truncate archives a result, and returns its first bytes with a note on the rest.
func (a *archive) truncate(callID, text string, bytes int) string {
	whole := a.keep(callID, text)
	head := clip.Bytes(whole.Text, bytes)
	const rest = "[Cut: this is the first %d of %d bytes. For the rest call %s with id %q and an offset or a search.]"
	return head + "\n" + fmt.Sprintf(rest, len(head), whole.Size, ReadResultTool, callID)
}

// read answers the model's helper tool, in about size bytes.
func (a *archive) read(id, query string, offset, size int) *tool.Result {
	entry, ok := a.texts[id]
	whole := entry.Text
	switch {
	case id == "" && query != "":
		return a.searchAll(clip.Bytes(query, maxQueryBytes), size)
	case id == "":
		return tool.Error("Give an id, a search, or both.")
	case !ok:
		return tool.Error(fmt.Sprintf("No result with id %q was cut or removed.", clip.Bytes(id, 100)))
	case offset < 0 || offset >= len(whole):
		return tool.Error(fmt.Sprintf("The offset must be from 0 to %d.", len(whole)-1))
	}
	offset = len(clip.Bytes(whole, offset))
	if query != "" {
		return searchFrom(whole, offset, literal(query), size)
	}
	part := clip.Bytes(whole[offset:], max(size, utf8.UTFMax))
	return tool.Text(fmt.Sprintf("%s\n[Bytes %d to %d of %d.]", part, offset, offset+len(part), len(whole)))
}

func literal(text string) *regexp.Regexp {
	return regexp.MustCompile("(?i)" + regexp.QuoteMeta(strings.ToValidUTF8(clip.Bytes(text, maxQueryBytes), "\uFFFD")))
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

// searchAll lists the first match in each text, the newest text first. Where no text has the very words,
// it lists those that have some of them, the best first: a model can only guess how a thing was put.
func (a *archive) searchAll(query string, size int) *tool.Result {
	ids := slices.Clone(a.ids)
	slices.Reverse(ids)
	found := a.matches(ids, literal(query), size)
	if terms := search.Distinct(search.QueryTerms(query)); found == "" && len(terms) > 0 {
		for i, term := range terms {
			terms[i] = stem(term)
		}
		found = a.matches(a.rank(terms), anyOf(terms), size)
	}
	return tool.Text(cmp.Or(found, "No match."))
}

func (a *archive) matches(ids []string, pattern *regexp.Regexp, size int) string {
	var out strings.Builder
	listed := 0
	for _, id := range ids {
		text := a.texts[id].Text
		match := pattern.FindStringIndex(text)
		if match == nil {
			continue
		}
		line := fmt.Sprintf("[id %s, first at byte %d] %s\n", id, match[0], around(text, match[0], match[1]))
		if listed == matchesPerSearch || listed > 0 && out.Len()+len(line) > size {
			out.WriteString("[Others match too: search for a longer text.]")
			break
		}
		out.WriteString(line)
		listed++
	}
	return out.String()
}

// rank returns the IDs of the texts that have any of the stems, the best first.
func (a *archive) rank(stems []string) (ids []string) {
	postings := make([][]search.Posting, len(stems))
	total := 0
	for i, id := range a.ids {
		text := strings.ToLower(a.texts[id].Text)
		total += len(text)
		for j, stem := range stems {
			if count := strings.Count(text, stem); count > 0 {
				postings[j] = append(postings[j], search.Posting{Ordinal: int64(i), Count: count, Length: len(text)})
			}
		}
	}
	for _, i := range search.Rank(postings, len(a.ids), total) {
		ids = append(ids, a.ids[i])
	}
	return ids
}

// stem returns the start of a word, by which "allergies" finds "allergic".
func stem(term string) string {
	const letters = 5
	if runes := []rune(term); len(runes) > letters && !strings.ContainsFunc(term, unicode.IsDigit) {
		return string(runes[:letters])
	}
	return term
}

// anyOf matches the longer stems, if there are any, since the short ones are in nearly every sentence.
func anyOf(stems []string) *regexp.Regexp {
	const short = 3
	anyLong := slices.ContainsFunc(stems, func(stem string) bool { return len(stem) > short })
	var quoted []string
	for _, stem := range stems {
		if len(stem) > short || !anyLong {
			quoted = append(quoted, regexp.QuoteMeta(stem))
		}
	}
	return regexp.MustCompile("(?i)" + strings.Join(quoted, "|"))
}

func around(whole string, from, to int) string {
	return strings.ToValidUTF8(whole[max(0, from-100):min(len(whole), to+200)], "")
}
