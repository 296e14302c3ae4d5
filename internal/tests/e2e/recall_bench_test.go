package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/tests/trained"
)

// earlyFacts are the first exchanges of a chat, each with a question that only it answers.
var earlyFacts = []struct{ source, user, reply, question, answer string }{
	{"user", "I am allergic to peanuts.", "Noted.", "What am I allergic to?", "peanut"},
	{"user", "My daughter Ingrid is coming along.", "Lovely.", "What is my daughter's name?", "ingrid"},
	{"user", "I can spend 940 euros at most.", "Understood.", "How many euros can I spend at most?", "940"},
	{"agent", "Pick a hotel.", "I have booked the Hotel Marlowe.", "Which hotel did you book?", "marlowe"},
	{"agent", "Book the train.", "Done. The booking code is 7741.", "What is the train's booking code?", "7741"},
	{"agent", "Choose the day.", "We will leave on Thursday.", "On which day do we leave?", "thursday"},
}

// recallPack has a script hold the chat in a window of 1,500 tokens, and the trained model answer the questions.
func recallPack(ollama, context string, turns int) string {
	var replies strings.Builder
	for _, f := range earlyFacts {
		fmt.Fprintf(&replies, "%q, ", f.reply)
	}
	return fmt.Sprintf(`
version: 1
name: recall
models:
  smol: {provider: ollama, model: %s, base_url: %q, context_window: 4096}
  script:
    provider: script
    context_window: 1500
    replies: [%s{repeat: 100, text: "That one is well worth an hour. It opens early, the queue is short before noon,
      and there is a cafe beside the gate. Wear good shoes, since the streets around it are steep and cobbled."}]
agents:
  chat: {model: script, context: {%s}}
  ask: {model: smol, instructions: Answer in one short sentence., limits: {turns: %d, output_tokens: %d}}
`, trained.Model, ollama, replies.String(), context, turns, 15+5*turns)
}

// BenchmarkRecall asks the trained model for six facts from the start of a chat that has since been
// compacted twice. Run it with -benchtime 1x -v, which shows the answers. It takes some minutes.
func BenchmarkRecall(b *testing.B) {
	ollama := trained.Ollama(b)
	converse := func(troupe, context string) *user {
		u := newUser(b)
		u.write("troupe.yaml", recallPack(ollama, context, 1))
		for i, compactions := 0, 0; compactions < 2; i++ {
			text := fmt.Sprintf("What about sight number %d in the guidebook?", i)
			if i < len(earlyFacts) {
				text = earlyFacts[i].user
			}
			p := u.startCommand(u.command(troupe, "run", "-a", "chat", "--thread", "t", "--events", text)).exits(0)
			for line := range strings.Lines(p.stdout.String()) {
				if event := gjson.Parse(line); event.Get("type").Str == "context.compacted" {
					compactions++
					b.Logf("at message %d: %s", i+1, event.Get("summary"))
				}
			}
		}
		return u
	}
	quiz := func(name, troupe string, chatted *user, turns int) {
		b.Run(name, func(b *testing.B) {
			recalled := map[string]float64{}
			for _, f := range earlyFacts {
				u := newUser(b) // on a copy of the thread, so that no answer sways the next
				u.write("troupe.yaml", recallPack(ollama, "", turns))
				if err := os.CopyFS(u.dataDir, os.DirFS(chatted.dataDir)); err != nil {
					b.Fatal(err)
				}
				p := u.startCommand(u.command(troupe, "run", "-a", "ask", "--thread", "t", "--json", f.question))
				p.wait() // an answer that is cut short counts too
				run := p.result()
				answer := run.Text() + run.RawOutput
				b.Logf("%s %s (%d turns)", f.question, answer, run.Turns)
				if strings.Contains(strings.ToLower(answer), f.answer) {
					recalled[f.source]++
				}
			}
			b.ReportMetric(recalled["user"], "of-the-user's-3")
			b.ReportMetric(recalled["agent"], "of-the-agent's-3")
		})
	}
	first := buildFirstRelease(b)
	quiz("the first release's list", first, converse(first, ""), 1)
	quiz("list and user's words", "troupe", converse("troupe", ""), 1)
	summarised := converse("troupe", "summary_model: smol")
	quiz("summary and user's words", "troupe", summarised, 1) // one turn leaves none for a search
	quiz("those and the search", "troupe", summarised, 3)
}
