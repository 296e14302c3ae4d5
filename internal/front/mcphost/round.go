package mcphost

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/service"
)

const stateLifetime = 24 * time.Hour

// roundState is what a caller of 2026-07-28 holds from one round of a call to the next.
// It only points at the run, whose journal says what has been answered.
type roundState struct {
	Run     string            `json:"run"`
	Asked   map[string]string `json:"asked"` // the wait behind each input request
	Expires int64             `json:"expires"`
}

// round takes a caller's responses, and returns the run's next requests or its result.
func (h *host) round(ctx context.Context, c agentCall) (*mcp.CallToolResult, error) {
	p, last := c.peer, c.state
	responses := mcp.InputResponseMap{}
	for key, wait := range last.Asked {
		responses[wait] = c.params.InputResponses[key]
	}
	if err := h.step(ctx, p, last.Run, responses); err != nil {
		return nil, err
	}
	next := roundState{Run: last.Run, Asked: map[string]string{}}
	result := &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{}}
	for len(next.Asked) == 0 {
		run, err := h.service.Until(ctx, p.user, last.Run, (*service.Result).AtRest)
		if err != nil {
			return nil, err
		}
		waits := p.owes(run)
		if len(waits) == 0 {
			return c.agent.result(run, false), nil
		}
		requests, err := h.requests(ctx, p, waits)
		if err != nil {
			return nil, err
		}
		for _, w := range waits {
			key := w.Key // a server's question goes on under its own key, if that is free
			if key == "" || next.Asked[key] != "" {
				key = w.ID
			}
			if request := requests[w.ID]; request != nil {
				result.InputRequests[key] = request
				next.Asked[key] = w.ID
			}
		}
	}
	next.Expires = time.Now().Add(stateLifetime).Unix()
	payload := base64.RawURLEncoding.EncodeToString(encode(next))
	signature, err := h.sign(ctx, p, c.params.Name, payload)
	result.RequestState = payload + "." + signature
	return result, err
}

// readState checks the state that a call brings back. A first round has none.
func (h *host) readState(ctx context.Context, p *peer, params *mcp.CallToolParamsRaw) (state roundState, err error) {
	if params.RequestState == "" {
		return state, nil
	}
	payload, signature, _ := strings.Cut(params.RequestState, ".")
	want, err := h.sign(ctx, p, params.Name, payload)
	if err != nil {
		return state, err
	}
	data, err := base64.RawURLEncoding.DecodeString(payload)
	if err != nil || !hmac.Equal([]byte(signature), []byte(want)) || json.Unmarshal(data, &state) != nil {
		return state, refuse("the requestState was not given to this caller for this tool: send it back unchanged")
	}
	if time.Now().Unix() > state.Expires {
		return state, refuse("the requestState has expired: follow run %s with %s", state.Run, statusTool)
	}
	return state, nil
}

// sign binds a payload to the caller and the tool.
func (h *host) sign(ctx context.Context, p *peer, tool, payload string) (string, error) {
	key, err := h.signingKey(ctx)
	if err != nil {
		return "", fmt.Errorf("reading the key that signs a call's state: %w", err)
	}
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%q", []string{p.user.Name, tool, payload})
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)), nil
}

func (h *host) signingKey(ctx context.Context) ([]byte, error) {
	if key := h.key.Load(); key != nil {
		return *key, nil
	}
	key, err := h.service.SigningKey(ctx)
	if err == nil {
		h.key.Store(&key)
	}
	return key, err
}
