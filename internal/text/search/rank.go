package search

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// Posting says that one text holds one term.
type Posting struct {
	Ordinal int64 // the text's place among the others
	Count   int   // of the term in the text
	Length  int   // of the text, in terms
}

// Rank orders texts by BM25, the earlier first on a tie, and returns their ordinals. It takes the
// postings of each distinct term sought, and how many texts and terms there are in all.
func Rank(postings [][]Posting, texts, terms int) []int64 {
	const k1, b = 1.2, 0.75
	mean := float64(terms) / float64(texts)
	scores := map[int64]float64{}
	for _, list := range postings {
		holders := float64(len(list))
		rarity := math.Log(1 + (float64(texts)-holders+0.5)/(holders+0.5))
		for _, p := range list {
			count := float64(p.Count)
			scores[p.Ordinal] += rarity * count * (k1 + 1) / (count + k1*(1-b+b*float64(p.Length)/mean))
		}
	}
	return slices.SortedFunc(maps.Keys(scores), func(x, y int64) int {
		return cmp.Or(cmp.Compare(scores[y], scores[x]), cmp.Compare(x, y))
	})
}

// Distinct returns terms in order, without repeats.
func Distinct(terms []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(terms)))
}

// Tally counts each term.
func Tally(terms []string) map[string]int {
	counts := make(map[string]int, len(terms))
	for _, term := range terms {
		counts[term]++
	}
	return counts
}
