package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/text/plainjson"
)

// DefaultMaxBodyBytes caps a request on every route, and in every command that serves MCP.
const DefaultMaxBodyBytes = 8 << 20

// How long a client may take to send a body, and to take one write.
const (
	readTimeout  = time.Minute
	writeTimeout = 30 * time.Second
)

// ReadBytes returns a request's body exactly as it was sent.
func ReadBytes(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readTimeout)) // not every writer has deadlines
	data, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, TooLarge(tooLarge.Limit)
	} else if err != nil {
		return nil, Invalid("the body did not arrive whole: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return data, nil
}

// ReadBody returns a request's JSON as it was sent, after any byte order mark. Any content type will do, so that
// `curl -d` works, except from a browser, where a form on another site could have sent it.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	data, err := ReadBytes(w, r)
	if err != nil {
		return nil, err
	}
	fromBrowser := r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != ""
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if fromBrowser && len(data) > 0 && kind != "application/json" {
		return nil, Errorf(http.StatusUnsupportedMediaType, "unsupported_media_type",
			"a browser must send Content-Type: application/json")
	}
	// A JSON decoder would put U+FFFD in place of such bytes, and say nothing.
	if !utf8.Valid(data) {
		return nil, Invalid("the body is not UTF-8, which JSON must be: convert it, or save its file as UTF-8")
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

// TooLarge returns the Error for a body of more than limit bytes.
func TooLarge(limit int64) *Error {
	return Errorf(http.StatusRequestEntityTooLarge, "too_large", "the body is over the limit of %d bytes", limit)
}

// Decode reads one JSON object into v, and takes no body as an empty object.
// If strict, a field that v lacks is an error.
func Decode(body []byte, v any, strict bool) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	if strict {
		decoder.DisallowUnknownFields()
	}
	err := decoder.Decode(v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return Invalid("the body must be a JSON object")
		}
		return Invalid("%s must be %s, not %s", mismatch.Field, jsonKind(mismatch.Type), mismatch.Value)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return Invalid("the body is not the JSON that this route takes: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return Invalid("the body goes on after its JSON object")
	}
	return nil
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float64:
		return "a number"
	}
	return "a whole number"
}

// WriteJSON answers with v. If v cannot be encoded, it writes nothing and says why.
func WriteJSON(w http.ResponseWriter, status int, v any) error {
	data, err := plainjson.Marshal(v)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // a client that has left cannot be told
	return nil
}
