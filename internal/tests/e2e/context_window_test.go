package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/wiretest"
)

func TestAHugeResultIsCutAndCanBeSearched(t *testing.T) {
	server := webServer(t, listsTools(1, 0), returnsText(strings.Repeat("a", 5<<20)+"needle in it"))
	inEachFormat(t, func(t *testing.T, format wiretest.Format) {
		s := wiretest.NewServer(t, format, wiretest.InOrder(callOf("s__t0", "{}"), callOf("troupe__read_result", `{"id":"same","search":"needle"}`), allDone))
		newUser(t).standInPack(alias(s), server).troupe(0, "run", "Go.")
		if contains(t, lastSent(s), "of 5242892 bytes", "needle in it"); len(lastSent(s)) > 60_000 {
			t.Errorf("the request has %d bytes", len(lastSent(s)))
		}
	})
}

func TestOneOfFiveHundredToolsIsFoundUnderEveryProvidersCap(t *testing.T) {
	const tools, bytes = 500, 100
	server := webServer(t, listsTools(tools, bytes), returnsText("handled"))
	inEachFormat(t, func(t *testing.T, format wiretest.Format) {
		s := wiretest.NewServer(t, format, wiretest.InOrder(searchFor("case 321"), callOf("s__t321", "{}"), allDone))
		newUser(t).standInPack(alias(s), server).troupe(0, "run", "Go.")
		if first := s.Requests()[0]; len(first) > tools*bytes/10 {
			t.Errorf("the first request has %d bytes", len(first))
		}
		contains(t, lastSent(s), "Handles case 321.", "handled")
	})
}

func TestToolsThatFillTheWindowGiveWayToASearch(t *testing.T) {
	server := webServer(t, listsTools(90, 800), returnsText("handled"))
	var answers []wiretest.Answer
	for i := 10; i < 70; i += 5 { // between them, these find more than fits
		answers = append(answers, searchFor(fmt.Sprint(i, i+1, i+2, i+3, i+4)))
	}
	answers = append(answers, callOf("s__t69", "{}"), allDone)
	for name, setting := range map[string]string{"known": ", context_window: 8000", "unknown": ""} {
		t.Run(name, func(t *testing.T) {
			s := wiretest.NewServer(t, wiretest.Chat, (&window{tokens: 8000}).around(wiretest.InOrder(answers...)))
			newUser(t).standInPack(alias(s)+setting, server).troupe(0, "run", "Go.").says("a search in place of the tools")
			contains(t, lastSent(s), "handled")
		})
	}
}

func TestLaterRunsKeepWithinAWindowThatTheServerHasNamed(t *testing.T) {
	w := &window{tokens: 8000}
	s := wiretest.NewServer(t, wiretest.Chat, w.around(wiretest.InOrder(allDone)))
	_, url := newUser(t).standInPack(alias(s), webServer(t, listsTools(90, 800), nil)).serve()
	for range 3 {
		_, body := request(t, http.MethodPost, url+"/run", "", `{"agent":"a","input":"Go."}`)
		contains(t, body, allDone.Text)
	}
	if n := w.overflows.Load(); n != 1 {
		t.Errorf("%d requests overflowed, want only the first", n)
	}
}

func TestAScriptPlaysAThousandTurnsInASmallWindow(t *testing.T) {
	const script = `provider: script, context_window: 16000, replies: [
    {repeat: 999, calls: [{tool: s__calculate, arguments: {expression: "2^2000 + {{ turn }}"}}]}, {text: "{{ input }} took {{ turn }}"}]`
	newUser(t).standInPack(script, "builtin: toolbox").troupe(0, "run", "Counting").says("compacted the context", "Counting took 1000")
}
