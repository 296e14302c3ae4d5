package notify

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// encodedPrefix marks a secret whose key is written in base64.
const encodedPrefix = "whsec_"

// signers returns one signer for each key that a receiver may take the secret to be.
//
// Without the prefix a secret is its own key. But the libraries that receivers use decode whatever
// they are given, so if it is also base64 there are two readings. The standard allows several
// signatures, of which a receiver needs to match one.
func (c Config) signers() ([]*webhooks.Webhook, error) {
	if c.Secret == "" {
		return nil, nil
	}
	decoded, err := webhooks.NewWebhook(c.Secret)
	if strings.HasPrefix(c.Secret, encodedPrefix) {
		if err != nil {
			return nil, err // loading the pack has refused such a secret
		}
		return []*webhooks.Webhook{decoded}, nil
	}
	raw, err := webhooks.NewWebhookRaw([]byte(c.Secret))
	if decoded == nil {
		return []*webhooks.Webhook{raw}, err
	}
	return []*webhooks.Webhook{raw, decoded}, err
}

// sign sets the headers of Standard Webhooks.
func (c Config) sign(header http.Header, id string, body []byte) error {
	signers, err := c.signers()
	if err != nil {
		return err
	}
	now := time.Now()
	header.Set(webhooks.HeaderWebhookID, id)
	header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	var signatures []string
	for _, signer := range signers {
		signature, err := signer.Sign(id, now, body)
		if err != nil {
			return err
		}
		signatures = append(signatures, signature)
	}
	if len(signatures) > 0 {
		header.Set(webhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	}
	return nil
}
