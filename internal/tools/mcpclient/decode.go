package mcpclient

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// decodeMessage reads one JSON-RPC message. The SDK refuses one that is nested very deeply, so a
// result is then taken out of it as it stands: otherwise one such schema would cost a whole list.
func decodeMessage(data []byte) (jsonrpc.Message, error) {
	msg, err := jsonrpc.DecodeMessage(data)
	if err == nil {
		return msg, nil
	}
	var answer struct {
		JSONRPC string
		ID      *float64
		Result  json.RawMessage
	}
	readable := json.Unmarshal(data, &answer) == nil
	if !readable || answer.JSONRPC != "2.0" || answer.ID == nil || !bytes.HasPrefix(answer.Result, []byte("{")) {
		return nil, err
	}
	id, err := jsonrpc.MakeID(*answer.ID)
	return &jsonrpc.Response{ID: id, Result: answer.Result}, err
}

func invalidAnswer(data []byte) error {
	return fmt.Errorf("its answer is not valid JSON-RPC: %s", excerpt(data))
}

// answerID finds the ID of an answer at either end of it, which is where SDKs put it.
var answerID = sync.OnceValue(func() *regexp.Regexp {
	const version, id, body = `"jsonrpc":"2\.0"`, `"id":(\d+)`, `"(?:result|error)"`
	const both = `(?:` + version + `,` + id + `|` + id + `,` + version + `)`
	const (
		before = both + `,` + body
		after  = body + `.*` + both + `\}$`
		around = version + `,` + body + `.*,` + id + `\}$`
	)
	return regexp.MustCompile(`^\{(?:` + before + `|` + after + `|` + around + `)`)
})

// failureOf fails the one call that an unreadable message answers, if that can be told.
func failureOf(data []byte, cause error) jsonrpc.Message {
	match := answerID().FindSubmatch(bytes.Join(bytes.Fields(ends(data)), nil))
	if match == nil {
		return nil
	}
	number, _ := strconv.ParseFloat(string(bytes.Join(match[1:], nil)), 64)
	id, _ := jsonrpc.MakeID(number)
	return &jsonrpc.Response{ID: id, Error: cause}
}

// ends leaves out the middle of what is long.
func ends(data []byte) []byte {
	const kept = 128
	if len(data) <= 2*kept {
		return data
	}
	return slices.Concat(data[:kept], data[len(data)-kept:])
}
