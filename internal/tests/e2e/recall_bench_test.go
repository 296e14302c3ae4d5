package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/trained"
)

// fact is an early exchange of a chat, and a question that only it answers.
type fact struct{ user, reply, question, answer string }

var (
	usersFacts = []fact{
		{"I am allergic to peanuts.", "Noted.", "What am I allergic to?", "peanut"},
		{"My daughter Ingrid is coming along.", "Lovely.", "What is my daughter's name?", "ingrid"},
		{"I can spend 940 euros at most.", "Understood.", "How many euros can I spend at most?", "940"},
	}
	agentsFacts = []fact{
		{"Pick a hotel.", "I have booked the Hotel Marlowe.", "Which hotel did you book?", "marlowe"},
		{"Book the train.", "Done. The booking code is 7741.", "What is the train's booking code?", "7741"},
		{"Choose the day.", "We will leave on Thursday.", "On which day do we leave?", "thursday"},
	}
)

// recallPack has a script hold the chat in a window of 2,048 tokens, and the trained model answer the questions.
func recallPack(ollama, context string, turns int) string {
	var replies strings.Builder
	for _, f := range append(usersFacts, agentsFacts...) {
		fmt.Fprintf(&replies, "%q, ", f.reply)
	}
	return fmt.Sprintf(`
version: 1
name: recall
models:
  smol: {provider: ollama, model: %s, base_url: %q, context_window: 4096}
  script:
    provider: script
    context_window: 2048
    replies: [%s{repeat: 100, text: "That one is well worth an hour. It opens early, the queue is short before noon,
      and there is a cafe beside the gate. Wear good shoes, since the streets around it are steep and cobbled."}]
agents:
  chat: {model: script, context: {%s}}
  ask: {model: smol, instructions: Answer in one short sentence., limits: {turns: %d, output_tokens: 40}}
`, trained.Model, ollama, replies.String(), context, turns)
}

// BenchmarkRecall asks the trained model for six facts from the start of a chat that has since been
// compacted twice. Run it with -benchtime 1x -v, which shows the answers. It takes some minutes.
func BenchmarkRecall(b *testing.B) {
	ollama := trained.Ollama(b)
	converse := func(troupe, context string) *user {
		u := newUser(b)
		u.write("troupe.yaml", recallPack(ollama, context, 1))
		say := func(text string) {
			p := u.startCommand(u.command(troupe, "run", "-a", "chat", "--thread", "t", "--events", text)).exits(0)
			for line := range strings.Lines(p.stdout.String()) {
				if strings.Contains(line, `"type":"context.compacted"`) {
					b.Log(line)
				}
			}
		}
		for _, f := range append(usersFacts, agentsFacts...) {
			say(f.user)
		}
		for i := range 34 {
			say(fmt.Sprintf("What about sight number %d in the guidebook?", i+7))
		}
		return u
	}
	quiz := func(name, troupe string, chatted *user, turns int) {
		b.Run(name, func(b *testing.B) {
			u := newUser(b)
			u.write("troupe.yaml", recallPack(ollama, "", turns))
			if err := os.CopyFS(u.dataDir, os.DirFS(chatted.dataDir)); err != nil {
				b.Fatal(err)
			}
			for unit, facts := range [][]fact{usersFacts, agentsFacts} {
				recalled := 0
				for _, f := range facts {
					p := u.startCommand(u.command(troupe, "run", "-a", "ask", "--thread", "t", f.question))
					p.wait() // a run that fails has recalled nothing
					b.Log(f.question, " ", p)
					if strings.Contains(strings.ToLower(p.stdout.String()), f.answer) {
						recalled++
					}
				}
				b.ReportMetric(float64(recalled), []string{"of-3-users", "of-3-agents"}[unit])
			}
		})
	}
	first := buildFirstRelease(b)
	quiz("the first release's list", first, converse(first, ""), 1)
	quiz("list and user's words", "troupe", converse("troupe", ""), 1)
	summarised := converse("troupe", "summary_model: smol")
	quiz("summary and user's words", "troupe", summarised, 1) // one turn leaves none for a search
	quiz("those and the search", "troupe", summarised, 3)
}
