package service

import (
	"context"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/store"
)

// No index serves a search, so a page of one does only so much work. It may then come back short, with a cursor.
const (
	maxSearchReads    = 40  // pages of runs
	maxSearchJournals = 500 // but a thread that has been begun is read to its start
	maxSearchWords    = 20
)

// words are what a search has yet to find. Each may stand anywhere, in any case.
type words []string

func wordsOf(query string) (words, error) {
	w := strings.Fields(strings.ToLower(query))
	if len(w) > maxSearchWords {
		return nil, Refuse(Invalid, "a search takes up to %d words", maxSearchWords)
	}
	return w, nil
}

// notIn returns the words that a text lacks.
func (w words) notIn(text string) words {
	text = strings.ToLower(text)
	return slices.DeleteFunc(slices.Clone(w), func(word string) bool { return strings.Contains(text, word) })
}

// excerpt returns a line's worth of a text, from just before the first place that has one of the words.
func (w words) excerpt(text string) string {
	const wordsBefore, maxBytes = 6, 200
	fields := strings.Fields(text)
	found := slices.IndexFunc(fields, func(field string) bool { return len(w.notIn(field)) < len(w) })
	if found > wordsBefore {
		return "…" + clip.Line(strings.Join(fields[found-wordsBefore:], " "), maxBytes)
	}
	return clip.Line(text, maxBytes)
}

// searchRuns is Runs for a query that the store's indexes do not settle. Member, if set, is the agent whose runs are wanted.
func (s *Service) searchRuns(ctx context.Context, user User, q RunQuery, member string) ([]*Result, string, error) {
	wanted, err := wordsOf(q.Words)
	if err != nil {
		return nil, "", err
	}
	if member != "" {
		q.Agent, q.Children = "", true
	}
	matches := func(run *Result) bool {
		isAgents := member == "" || run.Agent == member || strings.HasSuffix(run.Agent, "/"+member)
		return isAgents && len(wanted.notIn(run.Thread+" "+run.Owner+" "+run.Preview)) == 0
	}
	found, size, bytes := []*Result{}, q.Size, 0
	for range maxSearchReads {
		runs, next, err := s.listRuns(ctx, user, q)
		if err != nil {
			return nil, "", err
		}
		for _, run := range runs {
			if matches(run) {
				found = append(found, run)
				bytes += run.Bytes()
			}
		}
		q.Page = Page{Size: size - len(found), Cursor: next}
		if next == "" || len(found) == size || bytes >= maxPageBytes {
			break
		}
	}
	return found, q.Cursor, nil
}

// threadSearch judges threads one by one. With no words it takes each, and reads nothing.
type threadSearch struct {
	*Service
	user     User
	wanted   words
	journals int // that it has read
}

func (t *threadSearch) exhausted() bool { return t.journals >= maxSearchJournals }

// matches reads a thread from its end until it has seen every word, and gives it the first Match that it meets.
func (t *threadSearch) matches(ctx context.Context, thread *Thread) (bool, error) {
	missing := t.wanted.notIn(thread.Name)
	for before := ""; len(missing) > 0; {
		rows, err := t.threadRuns(ctx, t.user, thread.Name, before, threadScanBatch)
		if err != nil || len(rows) == 0 {
			return false, err
		}
		missing, err = t.read(ctx, thread, rows, missing)
		if err != nil {
			return false, err
		}
		before = rows[len(rows)-1].ID
	}
	return true, nil
}

// read returns the words that are still missing after some runs of a thread.
func (t *threadSearch) read(ctx context.Context, thread *Thread, rows []store.Run, missing words) (words, error) {
	for _, row := range rows {
		said, err := t.messages(ctx, row.ID)
		if err != nil {
			return nil, err
		}
		t.journals++
		for _, message := range said {
			left := missing.notIn(message.Content)
			if len(left) < len(missing) && thread.Match == "" {
				thread.Match = missing.excerpt(message.Content)
			}
			missing = left
		}
		if len(missing) == 0 {
			break
		}
	}
	return missing, nil
}
