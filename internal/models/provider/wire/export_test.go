package wire

import (
	"io"

	"github.com/troupe/troupe/model"
)

// Decode reads a response's body as an attempt does.
func Decode(format Format, body io.Reader) (*model.Reply, error) {
	draft := new(Draft)
	if err := read(body, format, draft); err != nil {
		return nil, err
	}
	return draft.reply(&toolList{sent: []model.Tool{{Name: "f"}}})
}

// Encode returns the pieces that an attempt would send.
func (c *Client) Encode(req *model.Request) (io.Reader, error) {
	b, err := c.encodingOf(req).body(req)
	return b, err
}
