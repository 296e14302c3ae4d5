package trigger

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/service"
)

const secret = "a secret for tests"

func hook(sender, keys string) string {
	return "triggers: {hook: {agent: quick, webhook: " + sender + ", secret: " + secret + ", " + keys + "}}"
}

func fromGitHub(body string) Delivery {
	return Delivery{http.Header{"X-Hub-Signature-256": {"sha256=" + sign(secret, "", []byte(body))}}, []byte(body)}
}

func fromStripe(body string) Delivery {
	at := strconv.FormatInt(time.Now().Unix(), 10)
	return Delivery{http.Header{"Stripe-Signature": {"t=" + at + ",v1=00,v1=" + sign(secret, at+".", []byte(body))}}, []byte(body)}
}

func TestTheTemplateReadsTheBody(t *testing.T) {
	const body = `{"id": 9007199254740993, "title": "\"{{ body.id }}\"", "text": null, "labels": ["a"], "user": {"n": 1.5}}`
	for input, want := range map[string]string{
		`"#{{ body.id }}: {{body.title}}{{ body.text }}"`: `#9007199254740993: "{{ body.id }}"`,
		`{t: "{{ body.title }}", l: "{{ body.labels }}"}`: `{"l":["a"],"t":"\"{{ body.id }}\""}`,
		`"{{ body.user }} {{ body.nope ?? 'none' }}"`:     `{"n":1.5} none`,
		`"{{ body.titel }}"`:                              "refused: {{ body.titel }} names a field that is not there",
		`"{{ body.issue.title }}"`:                        "refused: {{ body.issue.title }} has no value",
		`"{{ body.text }}"`:                               "refused: the input came out empty",
		`x, when: body.title > 1`:                         "refused: when cannot be judged",
	} {
		inFleet(t, func(t *testing.T, f *fleet) {
			n := f.start(hook("github", "input: "+input))
			_, err := n.Receive(t.Context(), "hook", fromGitHub(body))
			got := strings.Join(n.inputs(), "|")
			if service.CodeOf(err) == service.Invalid {
				got += string(n.last()[0].Kind) + ": " + n.last()[0].Reason
			}
			if !strings.HasPrefix(got, want) {
				t.Errorf("%s gave %s, want %s", input, got, want)
			}
		})
	}
}

func TestFormsAreReadAndOtherBodiesRefused(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		n := f.start(hook("github", `input: "{{ body.text }}"`))
		for _, body := range []string{"payload=" + url.QueryEscape(`{"text": "a & b"}`), "text=c+d&x=1"} {
			must(n.Receive(t.Context(), "hook", fromGitHub(body)))
		}
		for _, body := range []string{"", "[1]", `{"text": "cut`, "{\"text\": \"\xff\"}", "text=%ff", strings.Repeat(`{"a":`, 1e5)} {
			if _, err := n.Receive(t.Context(), "hook", fromGitHub(body)); service.CodeOf(err) != service.Invalid {
				t.Errorf("%.20q: %v", body, err)
			}
		}
		if got := n.inputs(); !slices.Equal(got, []string{"a & b", "c d"}) {
			t.Errorf("ran %q", got)
		}
	})
}

func TestAGitHubDeliveryIsKnownAgainAfterPruningAndAtAnyAge(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		n := f.start(hook("github", "input: Go."))
		first := must(n.Receive(t.Context(), "hook", fromGitHub(`{"n": 1}`)))
		f.setClock(10 * keptDeliveries)
		must(n.Receive(t.Context(), "hook", fromGitHub(`{"n": 2}`)))
		time.Sleep(time.Minute)
		n.pruneAll()
		again := must(n.Receive(t.Context(), "hook", fromGitHub(`{"n": 1}`)))
		if !again.Repeat || again.Run != first.Run || len(n.inputs()) != 0 {
			t.Errorf("got %+v after %+v, and ran %q", again, first, n.inputs())
		}
	})
}

func TestASignatureAgesAndSoDoesItsReceipt(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		n := f.start(hook("stripe", "input: Go."))
		d := fromStripe(`{"id": "evt_1"}`)
		must(n.Receive(t.Context(), "hook", d))
		time.Sleep(tolerance + time.Second)
		if _, err := n.Receive(t.Context(), "hook", d); service.CodeOf(err) != service.Unauthorized {
			t.Errorf("an old signature: %v", err)
		}
		n.stop()
		time.Sleep(keptDeliveries)
		n = f.start(hook("stripe", "input: Go."))
		must(n.Receive(t.Context(), "hook", fromStripe(`{"id": "evt_2"}`)))
		if last := n.last(); len(last) != 1 {
			t.Errorf("the receipts are %+v", last)
		}
	})
}

func TestARefusedDeliveryCanComeAgain(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		f.takes, f.load = service.TakesNone, service.Load{MaxQueued: 1}
		n := f.start(hook("github", "input: Go."))
		first := must(n.Receive(t.Context(), "hook", fromGitHub(`{"n": 1}`)))
		if _, err := n.Receive(t.Context(), "hook", fromGitHub(`{"n": 2}`)); !service.RefusalOf(err).Transient() {
			t.Errorf("with a full queue: %v", err)
		}
		if again := must(n.Receive(t.Context(), "hook", fromGitHub(`{"n": 1}`))); !again.Repeat {
			t.Errorf("a repeat with a full queue: %+v", again)
		}
		must(n.service.Drive(t.Context(), operator, first.Run))
		time.Sleep(time.Minute)
		if second := must(n.Receive(t.Context(), "hook", fromGitHub(`{"n": 2}`))); second.Kind != Started || second.Repeat {
			t.Errorf("with room: %+v", second)
		}
	})
}
