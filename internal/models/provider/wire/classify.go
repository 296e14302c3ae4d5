package wire

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/model"
)

const longestRetryAfter = 7 * 24 * time.Hour

// Fail returns an error of a kind.
func Fail(fault model.Fault, format string, args ...any) *model.Error {
	return &model.Error{Fault: fault, Message: fmt.Sprintf(format, args...)}
}

// refusal is an error that the server sent, as a status or within a stream.
type refusal struct {
	failure
	status int
	body   string
	said   string // the message within body
}

type failure = model.Error

func (r *refusal) Unwrap() error { return &r.failure }

// aboutContent reports whether the request's content may be what was refused.
// llama.cpp answers 500, and OpenRouter 404, to an image that the model cannot take.
func (r *refusal) aboutContent() bool {
	return slices.Contains([]int{400, 404, 415, 422, 500}, r.status)
}

func refusalOf(resp *http.Response) *refusal {
	data, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
	r := classify(resp.StatusCode, resp.Header, string(data))
	r.Message = fmt.Sprintf("HTTP %d: %s%s", r.status, r.Message, advice(r, resp.Header))
	return r
}

// ErrorIn classifies an error that came under status 200, as the status that it stands for would be.
func ErrorIn(chunk gjson.Result) error { return errorIn(chunk, http.StatusInternalServerError) }

func errorIn(chunk gjson.Result, status int) error {
	detail := chunk.Get("error")
	if !detail.IsObject() {
		detail = chunk
	}
	for _, field := range []string{"type", "status", "code"} {
		value := detail.Get(field)
		if code := int(value.Int()); code >= 400 && code < 600 {
			status = code
		} else {
			status = cmp.Or(statusOfName(strings.ToLower(value.Str)), status)
		}
	}
	r := classify(status, nil, chunk.Raw)
	r.Message = "HTTP 200 with an error: " + r.Message
	return r
}

func statusOfName(name string) int {
	switch {
	case containsAny(name, "rate_limit", "resource_exhausted", "too_many_requests"):
		return http.StatusTooManyRequests
	case containsAny(name, "authentication", "unauthenticated", "permission", "api_key"):
		return http.StatusUnauthorized
	case containsAny(name, "billing", "insufficient_quota"):
		return http.StatusPaymentRequired
	case containsAny(name, "too_large"):
		return http.StatusRequestEntityTooLarge
	case containsAny(name, "invalid", "not_found", "content_filter", "policy", "failed_precondition"):
		return http.StatusBadRequest
	case containsAny(name, "overloaded", "server_error", "api_error", "unavailable", "internal", "timeout"):
		return http.StatusServiceUnavailable
	}
	return 0
}

func classify(status int, header http.Header, body string) *refusal {
	r := &refusal{status: status, body: body, said: messageIn(body)}
	r.Status = status
	r.Message, r.RetryAfter = excerpt(r.said), retryAfter(header, body)
	lower, limited := strings.ToLower(body), status == http.StatusTooManyRequests
	switch hint := header.Get("X-Should-Retry"); {
	case strings.Contains(lower, `"tool_use_failed"`): // Groq's way to say that the model wrote a broken call
		r.Fault = model.Transient
	case status == http.StatusRequestEntityTooLarge,
		limited && strings.Contains(lower, "request too large"), // over a whole minute's allowance
		!limited && overflows(lower):
		r.Fault = model.Overflow
	case hint == "false", outOfCredit(lower, limited, r.RetryAfter > 0):
		r.Fault = model.Permanent
	case hint == "true", limited, status == http.StatusRequestTimeout, status == http.StatusConflict,
		status >= 500 && status != http.StatusNotImplemented,
		status == http.StatusPaymentRequired && r.RetryAfter > 0:
		r.Fault = model.Transient
	default:
		r.Fault = model.Permanent
	}
	if r.Fault != model.Transient {
		r.RetryAfter = 0
	}
	if gjson.Get(body, "error.code").Str == string(model.StopFiltered) { // Azure, of a prompt
		r.Code = string(model.StopFiltered)
	}
	return r
}

func overflows(body string) bool {
	return containsAny(body,
		"context_length_exceeded", "exceed_context_size", "context_window_exceeded", "prompt is too long", "prompt too long",
		"input is too long", "maximum context length", "maximum prompt length", "maximum model length",
		"reduce the length of the messages", "exceeded model token limit", "tokens to keep from the initial prompt",
		"`inputs` tokens + `max_new_tokens`", "range of input length", "prompt exceeds max length") ||
		strings.Contains(body, "array too long") && containsAny(body, "'messages'", "'input'") || // a cap on their number
		containsAny(body, "exceed", "longer than", "greater than", "too long") && containsAny(body,
			"context window", "context length", "context size", "context limit", "input token count", "prompt token count", "allowed input length")
}

// outOfCredit tells a spent allowance from a rate limit. The word "billing" does not: Gemini
// and OpenAI use it of both. Gemini also names a short wait when the allowance is a day's.
func outOfCredit(body string, limited, namesWait bool) bool {
	return containsAny(body, "insufficient_quota", "credit_balance_exhausted", "billing_not_active",
		"spend_limit_exceeded", "usage_limit_exceeded", "spend_limit_reached") ||
		limited && (strings.Contains(body, "perday") || !namesWait && containsAny(body,
			"credit balance", "credits are depleted", "insufficient balance", "spend limit", "spending limit", "spending cap", "usage limits"))
}

// refusesThinking reports whether a refusal is of the thinking or signatures that were sent back.
// A signature holds only for one service and account, and Anthropic's only while all before it is unchanged.
func refusesThinking(body string) bool {
	body = strings.ReplaceAll(strings.ToLower(body), "`", "")
	return containsAny(body, "signature in thinking", "redacted_thinking", "thought signature", "thought_signature",
		"invalid_encrypted_content", "the encrypted content", "of type 'reasoning'", "item with id 'rs_") ||
		containsAny(body, "reasoning_content", "reasoning_details", "'reasoning'", "extra_content") &&
			containsAny(body, "unsupported", "not permitted", "unknown", "unrecognized")
}

var toolInBody = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`function_declarations\[(\d{1,5})\]|tools[.\[](\d{1,5})\]?\.(?:custom\.|function\.)?(?:input_schema|parameters|description)`)
})

// refusedTool returns the position of the tool whose definition a refusal names.
func refusedTool(body string) (position int, ok bool) {
	match := toolInBody().FindStringSubmatch(body)
	if match == nil {
		return 0, false
	}
	position, err := strconv.Atoi(match[1] + match[2])
	return position, err == nil
}

func messageIn(body string) string {
	if !Valid(body) {
		return body
	}
	root := gjson.Parse(body)
	if root.IsArray() {
		root = root.Get("0")
	}
	for _, path := range []string{"error.message", "error", "message", "detail"} {
		if said := root.Get(path).Str; said != "" {
			return strings.TrimSpace(said + " " + root.Get("error.metadata.raw").Str) // OpenRouter's upstream error
		}
	}
	return body
}

// excerpt returns the start of a server's words, on one line and with no control characters.
func excerpt(s string) string {
	const limit = 600
	cut := len(s) > limit
	words := strings.FieldsFunc(strings.ToValidUTF8(s[:min(len(s), limit)], ""), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	})
	if cut && len(words) > 1 {
		words[len(words)-1] = "…" // half of an echoed secret would escape redaction
	}
	return cmp.Or(strings.Join(words, " "), "(no message)")
}

func advice(r *refusal, header http.Header) string {
	switch {
	case r.status/100 == 3:
		target, _, _ := strings.Cut(header.Get("Location"), "?")
		return "; redirects are not followed: if " + excerpt(target) + " is right, change base_url"
	case r.status == http.StatusUnauthorized:
		return "; check the API key"
	case r.status == http.StatusNotFound, r.status == http.StatusMethodNotAllowed:
		return "; check the model's name, and base_url (many end in /v1)"
	case r.Fault == model.Permanent && strings.Contains(r.said, "max_completion_tokens"):
		return "; max_tokens_field sets the name of this field"
	}
	return ""
}

func notAReply(body string) error {
	return Fail(model.Permanent, "HTTP 200, but not a model's reply: %s; check base_url (many end in /v1)", excerpt(body))
}

var waitInBody = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:"retryDelay"\s*:\s*"|(?:try again|retry) (?:in|after) )((?:[\d.]+(?:ms|h|m| ?s))+)`)
})

func retryAfter(header http.Header, body string) time.Duration {
	var seconds float64
	if ms, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil {
		seconds = ms / 1000
	} else if s, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil {
		seconds = s
	} else if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		seconds = time.Until(at).Seconds()
	} else if match := waitInBody().FindStringSubmatch(body); match != nil {
		d, _ := time.ParseDuration(strings.ReplaceAll(match[1], " ", ""))
		seconds = d.Seconds()
	}
	if seconds > 0 {
		return time.Duration(min(seconds, longestRetryAfter.Seconds()) * float64(time.Second))
	}
	return 0
}

var windowInBody = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:"n_ctx"\s*:\s*|maximum (?:context|prompt) length is |context size \(|tokens (?:>|\\u003e) |tokens allowed \(?)(\d{3,9})\b`)
})

// namedWindow returns the context window that an overflow error states, or zero.
func namedWindow(body string) (tokens int64) {
	if match := windowInBody().FindStringSubmatch(body); match != nil {
		tokens, _ = strconv.ParseInt(match[1], 10, 64)
	}
	return tokens
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}
