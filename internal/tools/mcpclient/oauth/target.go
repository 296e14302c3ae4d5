package oauth

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// invalidTarget is how an issuer refuses the parameter resource (RFC 8707).
const invalidTarget = "invalid_target"

// optionalResource repeats a request for a token without its resource, if the issuer refuses that.
// MCP requires the parameter, but some issuers take it only at login, and some never.
type optionalResource struct{ next http.RoundTripper }

func (o optionalResource) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := o.next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusBadRequest {
		return resp, err
	}
	form := formOf(req)
	if !form.Has("resource") {
		return resp, nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxMetadataBytes))
	resp.Body.Close()
	if err != nil {
		return nil, err
	}
	var refusal struct{ Error string }
	_ = json.Unmarshal(body, &refusal) // what is not JSON is some other refusal
	if refusal.Error != invalidTarget {
		resp.Body = io.NopCloser(bytes.NewReader(body))
		return resp, nil
	}

	form.Del("resource")
	again, err := http.NewRequestWithContext(req.Context(), req.Method, req.URL.String(), strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	again.Header = req.Header.Clone()
	return o.next.RoundTrip(again)
}

// formOf returns the form that a request posted, if it posted one.
func formOf(req *http.Request) url.Values {
	if req.GetBody == nil {
		return nil
	}
	body, err := req.GetBody()
	if err != nil {
		return nil
	}
	posted := http.Request{Method: req.Method, Header: req.Header, Body: body}
	_ = posted.ParseForm() // what is no form has no fields
	return posted.PostForm
}
