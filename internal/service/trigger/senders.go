package trigger

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// tolerance is how far a signed time may be from ours. Senders sign each retry afresh.
const tolerance = 5 * time.Minute

// sender is how one kind of sender signs and names its deliveries.
type sender struct {
	verify    func(d Delivery, secret string, now time.Time) error
	signsTime bool
	// id returns what the repeats of a delivery share, out of what is signed. If it is empty, they share the body.
	id func(d Delivery, body map[string]any) string
	// test reports whether the sender is only trying the address, and what it wants back.
	test func(body map[string]any) (isTest bool, challenge string)
}

var senders = map[string]sender{
	"github": {
		verify: verifyGitHub,
		// X-GitHub-Delivery is not signed: whoever had seen one delivery could send it again under any number of IDs.
		id:   func(Delivery, map[string]any) string { return "" },
		test: func(body map[string]any) (bool, string) { return body["zen"] != nil && body["hook_id"] != nil, "" },
	},
	"stripe": {
		verify:    verifyStripe,
		signsTime: true,
		id:        func(_ Delivery, body map[string]any) string { return textAt(body, "id") },
		test:      noTest,
	},
	"slack": {
		verify:    verifySlack,
		signsTime: true,
		id:        func(_ Delivery, body map[string]any) string { return textAt(body, "event_id") },
		test: func(body map[string]any) (bool, string) {
			return textAt(body, "type") == "url_verification" || body["ssl_check"] != nil, textAt(body, "challenge")
		},
	},
	"standard": {
		verify:    verifyStandard,
		signsTime: true,
		id:        func(d Delivery, _ map[string]any) string { return d.Header.Get(webhooks.HeaderWebhookID) },
		test:      noTest,
	},
}

func noTest(map[string]any) (bool, string) { return false, "" }

func textAt(body map[string]any, key string) string {
	text, _ := body[key].(string)
	return text
}

func verifyGitHub(d Delivery, secret string, _ time.Time) error {
	const header = "X-Hub-Signature-256"
	return match(header, "sha256="+sign(secret, "", d.Body), d.Header.Get(header))
}

func verifySlack(d Delivery, secret string, now time.Time) error {
	const header = "X-Slack-Signature"
	signedAt := d.Header.Get("X-Slack-Request-Timestamp")
	if err := match(header, "v0="+sign(secret, "v0:"+signedAt+":", d.Body), d.Header.Get(header)); err != nil {
		return err
	}
	return checkRecent(signedAt, now)
}

// verifyStripe takes any one of several signatures, as there are while a secret is being replaced.
func verifyStripe(d Delivery, secret string, now time.Time) error {
	const header = "Stripe-Signature"
	var signedAt string
	var signatures []string
	for item := range strings.SplitSeq(d.Header.Get(header), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(item), "="); name {
		case "t":
			signedAt = value
		case "v1":
			signatures = append(signatures, value)
		}
	}
	if err := match(header, sign(secret, signedAt+".", d.Body), signatures...); err != nil {
		return err
	}
	return checkRecent(signedAt, now)
}

func verifyStandard(d Delivery, secret string, now time.Time) error {
	verifier, err := webhooks.NewWebhook(secret)
	if err != nil {
		return err
	}
	if err := verifier.VerifyIgnoringTimestamp(d.Body, d.Header); err != nil {
		return errors.New("webhook-id, webhook-timestamp and webhook-signature are missing, or do not match the secret")
	}
	return checkRecent(d.Header.Get(webhooks.HeaderWebhookTimestamp), now)
}

func sign(secret, prefix string, body []byte) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(prefix))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

func match(header, want string, given ...string) error {
	for _, signature := range given {
		if hmac.Equal([]byte(signature), []byte(want)) {
			return nil
		}
	}
	return fmt.Errorf("%s is missing, or does not match the secret", header)
}

func checkRecent(signedAt string, now time.Time) error {
	seconds, err := strconv.ParseInt(signedAt, 10, 64)
	if err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > tolerance {
		return fmt.Errorf("it was not signed within %v of this server's clock", tolerance)
	}
	return nil
}
