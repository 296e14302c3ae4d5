// Package builtintest calls a tool.Set from a test.
package builtintest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Args is a call's arguments.
type Args map[string]any

// Client makes calls that start as copies of Base.
type Client struct {
	T    testing.TB
	Set  tool.Set
	Base tool.Call
}

// Call returns a tool's result, whatever it is.
func (c Client) Call(name string, args Args) *tool.Result {
	c.T.Helper()
	call := c.Base
	call.Name = name
	var err error
	call.Arguments, err = json.Marshal(args)
	if err != nil {
		c.T.Fatal(err)
	}
	result, err := c.Set.Call(c.T.Context(), &call)
	if err != nil {
		c.T.Fatalf("%s: %v", name, err)
	}
	return result
}

// Text returns the text of a call that must succeed.
func (c Client) Text(name string, args Args) string {
	c.T.Helper()
	result := c.Call(name, args)
	text := model.TextOf(result.Content)
	if result.IsError {
		c.T.Errorf("%s %.200v failed: %s", name, args, text)
	}
	return text
}

// Decode reads the JSON of a call that must succeed.
func (c Client) Decode(name string, args Args, into any) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Text(name, args)), into); err != nil {
		c.T.Fatalf("%s: %v", name, err)
	}
}

// Returns checks that a call succeeds with exactly this text.
func (c Client) Returns(name string, args Args, want string) {
	c.T.Helper()
	if got := c.Text(name, args); got != want {
		c.T.Errorf("%s %.200v:\n got %.600s\nwant %.600s", name, args, got, want)
	}
}

// Fails checks that a call gives an error result that holds want.
func (c Client) Fails(name string, args Args, want string) {
	c.T.Helper()
	result := c.Call(name, args)
	if got := model.TextOf(result.Content); !result.IsError || !strings.Contains(got, want) {
		c.T.Errorf("%s %.200v: got %.600s, want an error with %q", name, args, got, want)
	}
}
