package provider

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/troupe/troupe/internal/models/provider/wire"
)

// takeExtraBody returns the fields to merge into each request. A cap on the reply moves from them to
// MaxTokens: there it is reserved, and gives way to the lower cap that a limit sends.
func (c *Config) takeExtraBody() (extra wire.Object, err error) {
	if len(c.ExtraBody) == 0 {
		return nil, nil
	}
	d := json.NewDecoder(bytes.NewReader(c.ExtraBody))
	d.UseNumber()
	if d.Decode(&extra) != nil {
		return nil, errors.New("extra_body must be an object of fields and values")
	}
	for _, name := range []string{c.MaxTokensField, "max_tokens", "max_completion_tokens"} {
		if extra[name] != nil {
			c.MaxTokensField = name // the server may know no other
		}
		err = errors.Join(err, c.takeCap(extra, name))
	}
	ollama, _ := extra["options"].(wire.Object)
	gemini, _ := extra["generationConfig"].(wire.Object)
	return extra, errors.Join(
		err,
		c.takeCap(extra, "max_output_tokens"),
		c.takeCap(ollama, "num_predict"),
		c.takeCap(gemini, "maxOutputTokens"),
		checkOneReply(extra, "n"),
		checkOneReply(gemini, "candidateCount"),
	)
}

func (c *Config) takeCap(fields wire.Object, name string) error {
	value := fields[name]
	delete(fields, name)
	if value == nil {
		return nil
	}
	tokens, err := strconv.Atoi(fmt.Sprint(value))
	if err != nil {
		return fmt.Errorf("%s in extra_body must be a whole number", name)
	}
	c.MaxTokens = max(tokens, 0) // local servers take -1 for no cap
	return nil
}

func checkOneReply(fields wire.Object, name string) error {
	if count := fields[name]; count != nil && fmt.Sprint(count) != "1" {
		return fmt.Errorf("in extra_body, %s can only be 1: the other replies would be paid for, and never read", name)
	}
	return nil
}
