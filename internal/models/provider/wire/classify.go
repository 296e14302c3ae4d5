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
	body string
	// words is the server's message, parameter and code, in lower case and without backquotes. It leaves
	// out the rest of the body, which may echo the request.
	words string
}

type failure = model.Error

func (r *refusal) Unwrap() error { return &r.failure }

// aboutContent reports whether the request's content may be what was refused.
// llama.cpp answers 500, and OpenRouter 404, to an image that the model cannot take.
func (r *refusal) aboutContent() bool {
	return slices.Contains([]int{400, 404, 415, 422, 500}, r.Status)
}

// aboutMedia reports whether some attachment may be what was refused.
func (r *refusal) aboutMedia() bool {
	return ContainsAny(r.words, "image", "pdf", "mime", "media_type", "media type", "multimodal", "multi-modal",
		"file_data", "document.", "document ", "base64")
}

// aboutTools reports whether some tool's definition may be what was refused.
func (r *refusal) aboutTools() bool {
	if r.Fault != model.Permanent || r.Status == http.StatusNotFound {
		return ContainsAny(r.words, "schema", "grammar") // llama.cpp answers 500 to a schema too
	}
	// These are about calls in the conversation, or about tools as such.
	if ContainsAny(r.words, "tool_call", "tool call", "tool_use", "tool use", "tool_result", "tool_choice", "tool choice",
		"function call", "function_call", "function response", "function tools", "role", "not support tool", "--jinja",
		"array too long") {
		return false
	}
	return ContainsAny(r.words, "schema", "tool", "function", "regex", "pattern", "grammar", "properties", "enum", "$ref")
}

func refusalOf(resp *http.Response) *refusal {
	data, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes))
	r := classify(resp.StatusCode, resp.Header, string(data))
	r.Message = fmt.Sprintf("HTTP %d: %s%s", r.Status, r.Message, advice(r, resp.Header))
	if r.Status/100 == 3 {
		r.Public = fmt.Sprintf("HTTP %d: redirects are not followed; check base_url", r.Status)
	}
	return r
}

// Refusal returns the error for a stop reason which says that the request was at fault.
func Refusal(reason string) error {
	return classify(http.StatusBadRequest, nil, "the reply ended with "+reason)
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
	case ContainsAny(name, "rate_limit", "resource_exhausted", "too_many_requests"):
		return http.StatusTooManyRequests
	case ContainsAny(name, "authentication", "unauthenticated", "permission", "api_key"):
		return http.StatusUnauthorized
	case ContainsAny(name, "billing", "insufficient_quota"):
		return http.StatusPaymentRequired
	case ContainsAny(name, "too_large"):
		return http.StatusRequestEntityTooLarge
	case ContainsAny(name, "invalid", "not_found", "content_filter", "policy", "failed_precondition"):
		return http.StatusBadRequest
	case ContainsAny(name, "overloaded", "server_error", "api_error", "unavailable", "internal", "timeout"):
		return http.StatusServiceUnavailable
	}
	return 0
}

func classify(status int, header http.Header, body string) *refusal {
	said := messageIn(body)
	r := &refusal{body: body}
	r.Status, r.Message = status, excerpt(said)
	code := gjson.Get(body, "error.code").Str
	r.words = strings.ToLower(strings.ReplaceAll(said, "`", "") + " " + gjson.Get(body, "error.param").Str + " " + code)

	wait := retryAfter(header, body)
	r.Fault = faultOf(status, header.Get("X-Should-Retry"), strings.ToLower(body), wait > 0)
	if r.Fault == model.Transient {
		r.RetryAfter = wait
	}
	if code == string(model.StopFiltered) { // Azure, of a prompt
		r.Code = code
	}
	return r
}

// faultOf sorts a refusal by its remedy. The body is in lower case.
func faultOf(status int, shouldRetry, body string, namesWait bool) model.Fault {
	limited := status == http.StatusTooManyRequests
	switch {
	case strings.Contains(body, `"tool_use_failed"`): // Groq's way to say that the model wrote a broken call
		return model.Transient
	case status == http.StatusRequestEntityTooLarge,
		limited && strings.Contains(body, "request too large"), // over a whole minute's allowance
		!limited && overflows(body):
		return model.Overflow
	case shouldRetry == "false", outOfCredit(body, limited, namesWait):
		return model.Permanent
	case shouldRetry == "true", limited, status == http.StatusRequestTimeout, status == http.StatusConflict,
		status >= 500 && status != http.StatusNotImplemented,
		status == http.StatusPaymentRequired && namesWait:
		return model.Transient
	}
	return model.Permanent
}

func overflows(body string) bool {
	saysSo := ContainsAny(body,
		"context_length_exceeded", "exceed_context_size", "context_window_exceeded", "prompt is too long",
		"prompt too long", "input is too long", "maximum context length", "maximum prompt length",
		"maximum model length", "reduce the length of the messages", "exceeded model token limit",
		"tokens to keep from the initial prompt", "`inputs` tokens + `max_new_tokens`", "range of input length",
		"prompt exceeds max length")
	tooManyMessages := strings.Contains(body, "array too long") && ContainsAny(body, "'messages'", "'input'")
	overWindow := ContainsAny(body, "exceed", "longer than", "greater than", "too long") && ContainsAny(body,
		"context window", "context length", "context size", "context limit", "input token count",
		"prompt token count", "allowed input length")
	return saysSo || tooManyMessages || overWindow
}

// outOfCredit tells a spent allowance from a rate limit. The word "billing" does not: Gemini
// and OpenAI use it of both. Gemini also names a short wait when the allowance is a day's.
func outOfCredit(body string, limited, namesWait bool) bool {
	switch {
	case ContainsAny(body, "insufficient_quota", "credit_balance_exhausted", "billing_not_active",
		"spend_limit_exceeded", "usage_limit_exceeded", "spend_limit_reached"):
		return true
	case !limited:
		return false
	}
	return strings.Contains(body, "perday") || !namesWait && ContainsAny(body, "credit balance",
		"credits are depleted", "insufficient balance", "spend limit", "spending limit", "spending cap", "usage limits")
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
	case r.Status/100 == 3:
		target, _, _ := strings.Cut(header.Get("Location"), "?")
		return "; redirects are not followed: if " + excerpt(target) + " is right, change base_url"
	case r.Status == http.StatusUnauthorized:
		return "; check the API key"
	case r.Status == http.StatusNotFound, r.Status == http.StatusMethodNotAllowed:
		return "; check the model's name, and base_url (many end in /v1)"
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
	return regexp.MustCompile(`(?:"n_ctx"\s*:\s*|maximum (?:context|prompt) length is |context size \(|` +
		`tokens (?:>|\\u003e) |tokens allowed \(?)(\d{3,9})\b`)
})

// namedWindow returns the context window that an overflow error states, or zero.
func namedWindow(body string) (tokens int64) {
	if match := windowInBody().FindStringSubmatch(body); match != nil {
		tokens, _ = strconv.ParseInt(match[1], 10, 64)
	}
	return tokens
}

// ContainsAny reports whether s holds one of the parts.
func ContainsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}
