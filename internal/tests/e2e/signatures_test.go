package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/wiretest"
)

func TestAnAliasPointedAtAnotherProviderIsSentNoOldSignatures(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format wiretest.Format) {
		before := wiretest.Anthropic
		if format == before {
			before = wiretest.Gemini
		}
		first := wiretest.NewServer(t, before, wiretest.InOrder(callOf("s__t0", "{}"), allDone))
		second := wiretest.NewServer(t, format, wiretest.InOrder(allDone))
		server := webServer(t, listsTools(1, 0), returnsText("the result"))
		u := newUser(t).standInPack(alias(first), server)
		u.troupe(0, "run", "--thread", "t", "Go.")
		contains(t, lastSent(first), wiretest.Signature)

		u.standInPack(alias(second), server)
		for range 2 {
			u.troupe(0, "run", "--thread", "t", "Go on.")
			sent := lastSent(second)
			if contains(t, sent, "the result"); strings.Contains(sent, wiretest.Signature) || strings.Contains(sent, "Private.") {
				t.Errorf("another model's thinking was sent: %s", sent)
			}
		}
	})
}

func TestSignaturesFollowAMovedAddressUntilItRefusesThem(t *testing.T) {
	for format, refusal := range map[wiretest.Format]string{
		wiretest.Anthropic: "Invalid `signature` in `thinking` block", wiretest.Gemini: "Corrupted thought signature.",
		wiretest.Responses: "The encrypted content could not be verified.",
	} {
		first := wiretest.NewServer(t, format, wiretest.InOrder(callOf("s__t0", "{}"), allDone))
		proxy := wiretest.NewServer(t, format, wiretest.InOrder(allDone))
		other := wiretest.NewServer(t, format, func(body []byte) wiretest.Answer {
			if strings.Contains(string(body), wiretest.Signature) {
				return wiretest.Answer{Status: http.StatusBadRequest, Body: refusal}
			}
			return allDone
		})
		u, server := newUser(t), webServer(t, listsTools(1, 0), returnsText("the result"))
		for _, s := range []*wiretest.Server{first, proxy, other, other} {
			u.standInPack(alias(s), server).troupe(0, "run", "--thread", "t", "Go.")
		}
		contains(t, lastSent(proxy), wiretest.Signature)
		if contains(t, lastSent(other), "the result"); len(other.Requests()) != 3 {
			t.Errorf("%s: two runs took %d requests, want one refusal in all", format, len(other.Requests()))
		}
	}
}
