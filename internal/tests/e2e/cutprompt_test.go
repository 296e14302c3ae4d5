package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestAPromptThatTheServerCutIsAnOverflowButAnOddCountIsNot(t *testing.T) {
	t.Parallel()
	run := func(exit int, usage string) *process {
		p := newTill(t, func(*http.Request, gjson.Result) sale { return sale{tokens: 2, usage: usage} })
		u := newUser(t).buyFrom(p, "")
		u.stdin = strings.Repeat("some words ", 7000)
		return u.troupe(exit, "run", "--json")
	}
	run(1, `{"prompt_tokens":2048,"completion_tokens":2}`).says("context_overflow", "cut the prompt")
	run(0, `{"prompt_tokens":700,"completion_tokens":2}`) // the rest was cached, and is left out
	run(0, `{"prompt_tokens":2048,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":17000}}`)
}
