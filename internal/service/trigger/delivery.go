package trigger

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/pack/firing"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/placeholder"
)

// Delivery is a request from a webhook's sender, as it came.
type Delivery struct {
	Header http.Header
	Body   []byte
}

// Reception is what came of a Delivery.
type Reception struct {
	Outcome
	// Challenge is what Slack wants back when it verifies the address.
	Challenge string
}

// IsWebhook reports whether a trigger of this name takes deliveries.
func (s *Set) IsWebhook(name string) bool {
	t := s.triggers[name]
	return t != nil && t.Webhook != ""
}

// Receive starts a delivery's run, unless it has had one. It does not touch the store until the signature has passed.
func (s *Set) Receive(ctx context.Context, name string, d Delivery) (Reception, error) {
	if !s.IsWebhook(name) {
		return Reception{}, service.Refuse(service.NotFound, "there is no webhook %.100q", name)
	}
	t := s.triggers[name]
	from := senders[t.Webhook]
	if t.Secret == "" {
		return Reception{}, fmt.Errorf("trigger %s has no secret", name)
	}
	if err := from.verify(d, t.Secret, s.now()); err != nil {
		return Reception{}, service.Refuse(service.Unauthorized, "this is not a signed %s webhook: %v", t.Webhook, err)
	}

	body, unreadable := decodeBody(d.Body)
	if isTest, challenge := from.test(body); isTest {
		return Reception{Outcome{Kind: Ignored, Reason: "it only tests the address"}, challenge}, nil
	}
	identity := d.Body
	if id := from.id(d, body); id != "" {
		identity = []byte(id)
	}
	key := fmt.Sprintf("%x", sha256.Sum256(identity))
	if unreadable != nil {
		o, err := s.refuse(ctx, t, key, Outcome{Time: s.now().UTC()}, invalid("%v", unreadable))
		return Reception{Outcome: o}, err
	}
	o, err := s.start(ctx, t, key, Outcome{}, firing.Delivered{Body: body})
	return Reception{Outcome: o}, err
}

var errUnreadable = errors.New("the body is neither a JSON object nor a form, in UTF-8")

// decodeBody reads a JSON object, or a form. GitHub and Slack may put the JSON in a form's field payload.
// The content type is not signed, so it is not asked.
func decodeBody(data []byte) (map[string]any, error) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if bytes.HasPrefix(data, []byte("{")) {
		return decodeObject(data)
	}
	form, err := url.ParseQuery(string(data))
	if err != nil || !bytes.Contains(data, []byte("=")) || bytes.ContainsAny(data, " \n\"") {
		return nil, errUnreadable
	}
	if form.Has("payload") {
		return decodeObject([]byte(form.Get("payload")))
	}
	fields := map[string]any{}
	for name := range form {
		if !utf8.ValidString(name + form.Get(name)) {
			return nil, errUnreadable
		}
		fields[name] = form.Get(name)
	}
	return fields, nil
}

func decodeObject(data []byte) (map[string]any, error) {
	value, err := placeholder.Decode(data)
	object, ok := value.(map[string]any)
	if err != nil || !ok || !utf8.Valid(data) {
		return nil, errUnreadable
	}
	return object, nil
}
