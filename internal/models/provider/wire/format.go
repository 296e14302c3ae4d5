// Package wire is what all providers share: one attempt over HTTP, with the request
// encoded piece by piece and the reply read as it streams. A [Format] supplies the rest.
package wire

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/model"
)

// Format is one provider's way to spell a request and a reply.
//
// It is given only what it can send: tool names are legal, schemas are repaired, text
// is not blank, media is of a type that it takes, and Opaque data is its model's own.
// Source is empty in a message that another model wrote, and in the results of that model's calls.
type Format interface {
	Rules() Rules
	// Without returns the format as it is after some of its Rules.Remedies.
	Without(Conceded) Format
	// Fields returns everything in a request but the tools and the conversation.
	Fields(Turn) Object
	// CheckControls returns an [Unsupported] error if Fields cannot send all of a request's controls.
	// It is called only if there are some.
	CheckControls(*model.Request) error
	// Tools returns the items of the request's tool list.
	Tools([]model.Tool) []any
	// WriteMessage writes a user or assistant message as list items, each followed by a comma.
	WriteMessage(*Buffer, *model.Message)
	// WriteResults does the same for all the results of one round.
	WriteResults(*Buffer, []*model.Message)
	// Reader returns a function that adds each chunk of one reply to the draft.
	// A body that was not streamed is one chunk.
	Reader(*Draft) func(chunk gjson.Result) error
}

// Rules are the facts about a format that the shared code needs.
type Rules struct {
	History       string // the field that lists the conversation
	SystemMessage bool   // the instructions are that list's first item
	Alternates    bool   // a user message may follow only the model's

	// A conversation that ends in the user's turn has its last item's Ending replaced
	// by MarkedEnding, which asks the provider to cache everything up to there.
	Ending, MarkedEnding string
	// MarkReach is how many parts back from a mark the provider looks for an earlier cache.
	MarkReach int

	Media          []string // the MIME types that it takes
	ResultMedia    bool     // a result can hold media, which otherwise follows in a user message
	ReplyMedia     bool     // the model takes back media that it wrote
	MaxImageBytes  int      // zero is maxMediaBytes
	MaxTools       int      // zero is no limit
	MaxDescription int      // bytes of a tool's description; zero is no limit
	PlainSchemas   bool     // the server reads only the keywords of [PlainSchema]

	// Remedies undo what the format adds unasked, or guesses from a model's name. The first that fits is taken.
	Remedies []Remedy
	// API names the format, if its servers may have another. WrongAPI then reports whether a refusal,
	// in lower case, says that the model needs the other.
	API      string
	WrongAPI func(status int, words string) bool
}

// Turn is the part of a request that seldom changes within a run.
type Turn struct {
	Instructions string
	HasTools     bool
	Output       json.RawMessage // a schema of an object, or nil
	Temperature  *float64
	MaxTokens    int
	Controls     *model.Controls // nil in a run
	StrictTools  bool            // one of the tools is strict
}

// Object is a JSON object for what is encoded too seldom to be worth writing by hand.
type Object = map[string]any

// Sampling sets the turn's temperature and output cap in fields, if it has them.
func (t Turn) Sampling(fields Object, maxTokensField string) Object {
	if t.Temperature != nil {
		fields["temperature"] = *t.Temperature
	}
	if t.MaxTokens > 0 {
		fields[maxTokensField] = t.MaxTokens
	}
	return fields
}
