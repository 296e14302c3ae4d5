package window

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/tool"
)

func describeFound(ts *Tools, found []string) *tool.Result {
	if len(found) == 0 {
		return tool.Text("No tool matches. Try other words.")
	}
	text := "You can now call:"
	for _, name := range found {
		text += "\n- " + name + ": " + excerpt(ts.byName[name].Description, 200)
	}
	return tool.Text(text)
}

// search ranks tools by the words that they share with query. Rare words count for more,
// and so do words in the name. A tool that is asked for by name comes first.
func (ts *Tools) search(query string) []string {
	query = strings.TrimSpace(clip(query, 500))
	words := wordsOf(strings.ToLower(query))
	weights := make([][]float64, len(ts.specs))
	holders := make([]float64, len(words))
	for i, spec := range ts.specs {
		name, description := strings.ToLower(spec.Name), strings.ToLower(spec.Description)
		for j, word := range words {
			weight := 2*presence(name, word) + presence(description, word)
			if weights[i] = append(weights[i], weight); weight > 0 {
				holders[j]++
			}
		}
	}
	scores := map[string]float64{}
	for i, name := range ts.names {
		if asksFor(query, name) {
			scores[name] = math.Inf(1)
		}
		for j, weight := range weights[i] {
			if weight > 0 {
				scores[name] += weight * math.Log(1+float64(len(ts.names))/holders[j])
			}
		}
	}
	found := slices.DeleteFunc(slices.Clone(ts.names), func(name string) bool { return scores[name] == 0 })
	slices.SortStableFunc(found, func(a, b string) int { return cmp.Compare(scores[b], scores[a]) })
	return found[:min(len(found), toolsPerSearch)]
}

// presence is 1 if text has word as a word, a half if it has it or its singular inside one, else 0.
func presence(text, word string) float64 {
	stem := word
	if len(word) > 3 {
		stem = strings.TrimSuffix(word, "s")
	}
	if !strings.Contains(text, stem) {
		return 0
	}
	for field := range strings.FieldsFuncSeq(text, betweenWords) {
		if field == word {
			return 1
		}
	}
	return 0.5
}

func betweenWords(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r)
}

// wordsOf splits a query. In a script that has no spaces, each two neighbouring characters count as a word.
func wordsOf(query string) (words []string) {
	unspaced := func(r rune) bool { return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai) }
	for word := range strings.FieldsFuncSeq(query, betweenWords) {
		words = append(words, word)
		letters := []rune(word)
		for i := 1; i < len(letters); i++ {
			if unspaced(letters[i-1]) && unspaced(letters[i]) {
				words = append(words, string(letters[i-1:i+1]))
			}
		}
	}
	return words
}

// asksFor reports whether a query has a tool's full name, or is its name on its server.
func asksFor(query, name string) bool {
	return slices.Contains(strings.Fields(query), name) || strings.HasSuffix(name, policy.Separator+query)
}
