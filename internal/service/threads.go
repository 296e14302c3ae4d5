package service

import (
	"context"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// A thread is named by its owner, so these methods reach only the user's own, even an admin's.

// Thread is where a conversation stands, which is where its latest run does.
type Thread struct {
	Name    string         `json:"name"`
	Agent   string         `json:"agent"`
	Run     string         `json:"run" jsonschema:"The latest run."`
	Status  journal.Status `json:"status"`
	Waiting []Wait         `json:"waiting"`
	Updated time.Time      `json:"updated"`
	Preview string         `json:"preview,omitempty" jsonschema:"The start of the latest run's input."`
	Match   string         `json:"match,omitempty" jsonschema:"In a search, a piece of a message that has one of the words."`
}

// Message is something that the user or the agent said.
type Message struct {
	Role    model.Role   `json:"role" jsonschema:"user or assistant"`
	Content string       `json:"content"`
	Media   []model.Part `json:"media,omitempty"`
	Run     string       `json:"run"`
	Time    time.Time    `json:"time"`
}

// Transcript is a thread with the messages of some of its runs, the oldest first.
type Transcript struct {
	Thread
	Messages []Message
	Earlier  string // the cursor of the page before, if there is one
}

// A page of threads reads up to maxThreadScan of the user's runs, in batches, and may then come back short.
const (
	threadScanBatch = 200
	maxThreadScan   = 5000
)

// Threads returns a page of the user's threads, the latest used first, and the next page's cursor.
// Given a query, it returns those whose name and messages, between them, have each of its words.
// It reads only the user's runs, by the index of owners.
func (s *Service) Threads(ctx context.Context, user User, query string, page Page) (threads []Thread, next string, err error) {
	defer user.conceal(&err)
	search := threadSearch{Service: s, user: user}
	search.wanted, err = wordsOf(query)
	if err != nil {
		return nil, "", err
	}
	threads = []Thread{}
	if !user.mayList() {
		return threads, "", nil
	}
	if err := s.checkRunCursor(ctx, user, page.Cursor); err != nil {
		return nil, "", err
	}
	filter := store.Filter{Pack: s.Pack(), Owner: new(user.owner()), TopLevel: true, Before: page.Cursor, Limit: threadScanBatch}
	filter.MaxBytes = maxPageBytes
	seen := map[string]bool{"": true}
	for scanned := 0; page.Size == 0 || scanned < maxThreadScan; scanned += threadScanBatch {
		rows, err := s.config.Store.List(ctx, filter)
		if err != nil {
			return nil, "", err
		}
		for _, row := range rows {
			if page.Size > 0 && search.exhausted() {
				return threads, filter.Before, nil
			}
			filter.Before = row.ID
			if seen[row.Thread] {
				continue
			}
			seen[row.Thread] = true
			thread, err := s.thread(ctx, user, row.Thread)
			if err != nil && CodeOf(err) != NotFound {
				return nil, "", err
			}
			if thread.Run != row.ID { // it stands on an earlier page, or has just been deleted
				continue
			}
			matches, err := search.matches(ctx, &thread)
			if err != nil && CodeOf(err) != NotFound {
				return nil, "", err
			}
			if !matches {
				continue
			}
			if page.Size > 0 && len(threads) == page.Size {
				return threads, threads[page.Size-1].Run, nil
			}
			threads = append(threads, thread)
		}
		if len(rows) < threadScanBatch && summaryBytes(rows) < maxPageBytes {
			return threads, "", nil
		}
	}
	return threads, filter.Before, nil
}

func summaryBytes(rows []store.Run) (size int) {
	for _, row := range rows {
		size += len(row.Summary)
	}
	return size
}

// threadRuns returns some of a thread's runs, the latest first. A first page is never empty.
func (s *Service) threadRuns(ctx context.Context, user User, name, before string, limit int) ([]store.Run, error) {
	noThread := Refuse(NotFound, "there is no thread %.100q", name)
	if name == "" || !user.mayList() {
		return nil, noThread
	}
	filter := store.Filter{Pack: s.Pack(), Owner: new(user.owner()), Thread: name, Before: before, Limit: limit}
	filter.MaxBytes = Page{Size: limit}.maxBytes(user)
	rows, err := s.config.Store.List(ctx, filter)
	if err == nil && len(rows) == 0 && before == "" {
		return nil, noThread
	}
	return rows, err
}

func (s *Service) thread(ctx context.Context, user User, name string) (Thread, error) {
	latest, err := s.threadRuns(ctx, user, name, "", 1)
	if err != nil {
		return Thread{}, err
	}
	run, err := s.runs.ResultOf(ctx, latest[0])
	if err != nil {
		return Thread{}, err
	}
	run = user.viewResult(run)
	return Thread{
		Name: name, Agent: run.Agent, Run: run.ID, Status: run.Status,
		Waiting: run.Waiting, Updated: run.Updated, Preview: run.Preview,
	}, nil
}

// Transcript returns what was said in a thread. The page's size counts runs, from the latest back.
func (s *Service) Transcript(ctx context.Context, user User, name string, page Page) (t Transcript, err error) {
	defer user.conceal(&err)
	t.Thread, err = s.thread(ctx, user, name)
	if err != nil {
		return Transcript{}, err
	}
	if err := s.checkRunCursor(ctx, user, page.Cursor); err != nil {
		return Transcript{}, err
	}
	rows, err := s.threadRuns(ctx, user, name, page.Cursor, page.lookahead())
	if err != nil {
		return Transcript{}, err
	}
	rows, t.Earlier = cut(rows, page, func(row store.Run) string { return row.ID })
	t.Messages = []Message{}
	size, room := 0, page.maxBytes(user)
	for i, row := range rows {
		said, err := s.messages(ctx, row.ID)
		if err != nil {
			return Transcript{}, err
		}
		for _, m := range slices.Backward(said) {
			t.Messages = append(t.Messages, m)
			size += len(m.Content)
		}
		if room > 0 && max(size, summaryBytes(rows[:i+1])) >= room {
			t.Earlier = row.ID
			break
		}
	}
	slices.Reverse(t.Messages)
	return t, nil
}

// messages returns a run's input, messages and replies, as a guest may see them. An answer that was rejected is left out.
func (s *Service) messages(ctx context.Context, run string) (messages []Message, err error) {
	settled := 0 // the messages before the latest reply
	err = s.runs.Events(ctx, run, 0, func(e journal.Event) error {
		m := Message{Run: run, Time: e.Time}
		var parts []model.Part
		switch b := guestEvent(e.Body).(type) {
		case *journal.RunStarted:
			m.Role, parts = model.User, b.Input
		case *journal.MessageReceived:
			m.Role, parts = model.User, b.Input
		case *journal.ModelReplied:
			m.Role, parts = model.Assistant, b.Parts
			settled = len(messages)
		case *journal.AnswerRejected:
			messages = messages[:settled]
		}
		m.Content = model.TextOf(parts)
		m.Media = slices.DeleteFunc(messageParts(parts), func(p model.Part) bool { return p.Type != model.MediaPart })
		if m.Content != "" || len(m.Media) > 0 {
			messages = append(messages, m)
		}
		return nil
	})
	return messages, err
}

// DeleteThread deletes a thread with its team's files, whole or not at all, and returns how many runs it had.
func (s *Service) DeleteThread(ctx context.Context, user User, name string) (runs int, err error) {
	defer user.conceal(&err)
	if user.Anonymous {
		return 0, Refuse(Unauthorized, "deleting needs a token: use the one in the console's link")
	}
	rows, err := s.threadRuns(ctx, user, name, "", 0)
	if err != nil {
		return 0, err
	}
	if rows[0].State != store.Ended {
		return 0, Refuse(ThreadBusy, "run %s of this thread is unfinished: cancel it first", rows[0].ID)
	}
	pruned, err := s.retention.Prune(ctx, rows, s.removeFiles)
	if err == nil && len(pruned.Kept) > 0 {
		return 0, Refuse(ThreadBusy, "the thread is still in use: it has just gone on, or a fork reads it")
	}
	return pruned.Deleted, err
}
