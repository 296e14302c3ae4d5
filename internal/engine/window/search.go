package window

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/search"
	"github.com/troupe/troupe/tool"
)

const maxQueryBytes = 500

func describeFound(ts *Tools, found []string) *tool.Result {
	if len(found) == 0 {
		return tool.Text("No tool matches. Try other words.")
	}
	text := "You can now call:"
	for _, name := range found {
		text += "\n- " + name + ": " + clip.Line(ts.byName[name].Description, 200) + ts.signatureOf(name)
	}
	return tool.Text(text)
}

// search returns the tools that match a query best. One that is asked for by name comes first.
func (ts *Tools) search(query string) []string {
	query = strings.TrimSpace(clip.Bytes(query, maxQueryBytes))
	var found []string
	for _, name := range ts.names {
		if asksFor(query, name) {
			found = append(found, name)
		}
	}
	for _, i := range ts.rank(query) {
		if len(found) >= toolsPerSearch {
			break
		}
		if name := ts.specs[i].Name; !slices.Contains(found, name) {
			found = append(found, name)
		}
	}
	return found[:min(len(found), toolsPerSearch)]
}

// rank returns the indexes of the tools that share a word with the query, the best first.
// A word in a tool's name counts for more than one in its description.
func (ts *Tools) rank(query string) []int64 {
	const nameWeight = 3
	sought := search.Distinct(search.QueryTerms(query))
	postings := make([][]search.Posting, len(sought))
	total := 0
	for i, spec := range ts.specs {
		name, description := search.Terms(spec.Name), search.Terms(spec.Description)
		length := len(name) + len(description)
		total += length
		for j, term := range sought {
			if count := nameWeight*occurrences(term, name) + occurrences(term, description); count > 0 {
				postings[j] = append(postings[j], search.Posting{Ordinal: int64(i), Count: count, Length: length})
			}
		}
	}
	return search.Rank(postings, len(ts.specs), total)
}

// occurrences counts 2 for each word that is the term, and 1 for each that has it or its singular
// inside. Names run their words together, as getUserById does.
func occurrences(term string, words []string) (count int) {
	const shortestStem = 3
	stem := term
	if len(term) > shortestStem {
		stem = strings.TrimSuffix(term, "s")
	}
	for _, word := range words {
		switch {
		case word == term:
			count += 2
		case len(stem) >= shortestStem && strings.Contains(word, stem):
			count++
		}
	}
	return count
}

// asksFor reports whether a query has a tool's full name, or is its name on its server.
func asksFor(query, name string) bool {
	return slices.Contains(strings.Fields(query), name) || strings.HasSuffix(name, policy.Separator+query)
}
