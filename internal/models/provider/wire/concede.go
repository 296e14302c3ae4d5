package wire

import (
	"bytes"
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/troupe/troupe/model"
)

// What every format can do without. These words are stored in journals.
const (
	// ThinkingFields is for a server that sends thinking and signatures, but does not take them back.
	ThinkingFields = "thinking_fields"
	// IrregularIDs has every call ID sent as nine letters and digits, which all servers take.
	IrregularIDs = "irregular_call_ids"

	firstAPI          = "api"
	adjoiningMessages = "adjoining_user_messages"
	temperature       = "temperature"
	outputFormat      = "output_schema"
	advancedPatterns  = "advanced_patterns"
	schemaKeywords    = "schema_keywords" // of the tool in Item, or of all
	oneTool           = "tool"
	images            = "images"
	pdfs              = "pdfs"
	oneAttachment     = "attachment"
)

const withoutOutputFormat = "with the output schema only in the instructions"

// Conceded is what a request does without.
type Conceded []model.Concession

// Has reports whether anything of a kind is conceded.
func (c Conceded) Has(what string) bool {
	return slices.ContainsFunc(c, func(one model.Concession) bool { return one.What == what })
}

// HasItem reports whether one item of a kind is conceded.
func (c Conceded) HasItem(what, item string) bool {
	return slices.ContainsFunc(c, func(one model.Concession) bool { return one.What == what && one.Item == item })
}

// Remedy is a concession, and the refusals that call for it. It is offered only if it would
// change the request, so it need not ask whether the thing was sent.
type Remedy struct {
	What, Item, Change, Loss string
	// The refusal must hold one of Signs, and one of And if that is set. Both are in lower case.
	Signs, And []string
}

func (m Remedy) concession() model.Concession {
	return model.Concession{What: m.What, Item: m.Item, Change: m.Change, Loss: m.Loss}
}

func (m Remedy) fits(r *refusal) bool {
	return ContainsAny(r.words, m.Signs...) && (m.And == nil || ContainsAny(r.words, m.And...))
}

// NotTaken returns the words with which servers say that they take no such field.
func NotTaken() []string {
	return []string{
		"unsupported", "not support", "not permitted", "not allowed", "unknown", "unrecognized", "unexpected",
		"extra_forbidden", "deprecated",
	}
}

// thinkingRemedies come first. A signature holds only for one service and account, and Anthropic's
// only while all before it is unchanged.
func thinkingRemedies() []Remedy {
	return []Remedy{{
		What: model.EarlierThinking, Change: "without its earlier thinking",
		Signs: []string{
			"signature in thinking", "redacted_thinking", "thought signature", "thought_signature",
			"invalid_encrypted_content", "the encrypted content", "of type 'reasoning'", "item with id 'rs_",
		},
	}, {
		What: ThinkingFields, Change: "without sending its thinking back",
		Signs: []string{
			"reasoning_content", "reasoning_details", "'reasoning'", "].reasoning", "extra_content",
			"thinking_blocks", "provider_specific_fields", "reasoning_items", "reasoning_opaque",
		},
		And: NotTaken(),
	}}
}

// sharedRemedies are for what any format may send.
func sharedRemedies(req *model.Request) []Remedy {
	remedies := []Remedy{{
		What: adjoiningMessages, Change: "with a short reply between two user messages",
		Signs: []string{
			"must alternate", "should alternate", "alternating", "successive user", "consecutive user",
			"role 'user' after role 'tool'",
		},
	}, {
		What: IrregularIDs, Change: "with simpler IDs for tool calls",
		Signs: []string{"tool call id", "call_id", "].id'", "tool_use.id", "tool_use_id", "tooluseid"},
		And:   []string{"too long", "length", "pattern", "must be", "characters"},
	}, {
		What: outputFormat, Change: withoutOutputFormat,
		Signs: []string{
			"response_format", "text.format", "output_config.format", "output format", "json_schema",
			"structured output", "response mime", "response_mime", "response_schema",
		},
	}}
	if req.Controls == nil || req.Temperature == nil {
		remedies = append(remedies, Remedy{
			What: temperature, Change: "without temperature",
			Loss:  "temperature is left out, since the model does not take it",
			Signs: []string{"temperature"}, And: append(NotTaken(), "only"),
		})
	}
	return remedies
}

// mediaRemedies are for a model that takes no media of a kind. Their signs must not fit the refusal of
// one attachment. A refusal that they miss is still got past, one attachment at a time.
func mediaRemedies() []Remedy {
	noMedia := []string{
		"not a multimodal", "not multimodal", "support multimodal", "support vision", "not a vision", "mmproj",
		"only supported by certain models",
	}
	noImages := []string{
		"support image input", "image input is not supported", "image inputs are not supported",
		"required for image input", "variant image_url",
	}
	noPDFs := []string{"support pdf input", "support file input", "support file content"}
	return []Remedy{
		{
			What: images, Change: "without images", Loss: "images are left out, since the model takes none",
			Signs: slices.Concat(noMedia, noImages),
		},
		{
			What: pdfs, Change: "without PDFs", Loss: "PDFs are left out, since the model takes none",
			Signs: slices.Concat(noMedia, noPDFs),
		},
	}
}

// diagnosis works out what could be given up to get past one refusal.
type diagnosis struct {
	*encoding
	req     *model.Request
	refusal *refusal
	sent    []byte // the refused body, once it has been needed
}

// concessions returns the one concession that the refusal calls for, or else every suspect.
// What names the cause most exactly is asked first.
func (d *diagnosis) concessions() []model.Concession {
	if d.wantsOtherAPI() {
		return []model.Concession{d.apiConcession()}
	}
	if !d.refusal.aboutContent() {
		return nil
	}
	if found := d.firstThatFits(thinkingRemedies()); found != nil {
		return found
	}
	// What a caller with controls wrote is sent as it stands.
	mayLeaveOut := d.req.Controls == nil
	if named := d.namedTool(); named != nil {
		if !mayLeaveOut {
			return nil
		}
		return d.forTool(*named)
	}
	if found := d.firstThatFits(slices.Concat(d.rules.Remedies, sharedRemedies(d.req))); found != nil || !mayLeaveOut {
		return found
	}
	if found := d.firstThatFits(mediaRemedies()); found != nil {
		return found
	}
	attachments, anyNew := d.attachments()
	switch r := d.refusal; {
	case attachments != nil && r.aboutMedia():
		return attachments
	case r.aboutTools():
		return d.forUnnamedTool()
	case anyNew && r.Fault == model.Permanent && r.Status != http.StatusNotFound:
		return attachments // it gives no reason, and they are what the endpoint has not yet accepted
	case strings.Contains(r.words, "contains an invalid argument"): // Gemini, of whatever it cannot take
		return d.forUnnamedTool()
	}
	return nil
}

func (d *diagnosis) wantsOtherAPI() bool {
	return d.hasOtherAPI() && d.rules.WrongAPI(d.refusal.Status, d.refusal.words)
}

func (e *encoding) hasOtherAPI() bool {
	return e.client.options.Other != nil && !e.conceded.Has(firstAPI)
}

func (e *encoding) apiConcession() model.Concession {
	other := e.client.options.Other.Format.Rules().API
	return model.Concession{What: firstAPI, Item: e.rules.API, Change: "through the " + other + " API"}
}

func (d *diagnosis) firstThatFits(remedies []Remedy) []model.Concession {
	for _, remedy := range remedies {
		if remedy.fits(d.refusal) && d.changesRequest(remedy.concession()) {
			return []model.Concession{remedy.concession()}
		}
	}
	return nil
}

// changesRequest reports whether the request would be different with one more concession.
func (d *diagnosis) changesRequest(c model.Concession) bool {
	if d.sent == nil {
		d.sent = d.whole(d.req)
	}
	changed := d.client.newEncoding(append(slices.Clip(d.conceded), c)).whole(d.req)
	return changed != nil && !bytes.Equal(changed, d.sent)
}

var toolPosition = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`function_declarations\[(\d{1,5})\]|` +
		`tools[.\[](\d{1,5})\]?\.(?:custom\.|function\.)?(?:input_schema|parameters|description)`)
})

// namedTool returns the tool whose definition the refusal names, by its position or its name, or nil.
func (d *diagnosis) namedTool() *model.Tool {
	sent := d.tools.sent
	if match := toolPosition().FindStringSubmatch(d.refusal.body); match != nil {
		if i, err := strconv.Atoi(match[1] + match[2]); err == nil && i < len(sent) {
			return &sent[i]
		}
	}
	for i, t := range sent {
		name := strings.ToLower(ToolName(t.Name))
		if d.refusal.aboutTools() && ContainsAny(d.refusal.words, "function '"+name+"'", "tool '"+name+"'") {
			return &sent[i]
		}
	}
	return nil
}

// forTool first simplifies a tool's schema, which keeps it usable, and only then gives it up.
func (d *diagnosis) forTool(t model.Tool) []model.Concession {
	simpler := model.Concession{What: schemaKeywords, Item: t.Name, Change: "with a simpler schema for " + t.Name}
	if d.changesRequest(simpler) {
		return []model.Concession{simpler}
	}
	return d.withdrawals([]model.Tool{t})
}

// forUnnamedTool tries what loses nothing, before it has the tools searched for the one at fault.
func (d *diagnosis) forUnnamedTool() []model.Concession {
	for _, c := range []model.Concession{
		{What: advancedPatterns, Change: "without advanced patterns in the tools' schemas"},
		{What: schemaKeywords, Change: "with simpler schemas for the tools"},
		{What: outputFormat, Change: withoutOutputFormat},
	} {
		if d.changesRequest(c) {
			return []model.Concession{c}
		}
	}
	return d.withdrawals(d.tools.sent)
}

// withdrawals returns the concessions that leave tools out. An agent's only tool is never left out.
func (d *diagnosis) withdrawals(tools []model.Tool) (list []model.Concession) {
	if len(d.req.Tools) == 1 {
		return nil
	}
	for _, t := range tools {
		list = append(list, model.Concession{
			What: oneTool, Item: toolItem(t), Change: "without the tool " + t.Name,
			Loss: notOffered(t.Name, "the provider refuses its definition"),
		})
	}
	return list
}

// toolItem names a tool with its definition, so that a tool that has been mended is sent again.
func toolItem(t model.Tool) string { return t.Name + "#" + Digest(t.Description+string(t.Input), 8) }

func attachmentItem(p model.Part) string { return Digest(string(p.Data), 16) }

// attachments returns the concessions that leave out each attachment that was sent, the newest first.
// AnyNew reports whether one of them came after the model's last reply.
func (d *diagnosis) attachments() (list []model.Concession, anyNew bool) {
	replied := false
	seen := map[string]bool{}
	for _, m := range slices.Backward(d.req.Messages) {
		replied = replied || m.Source == d.client.options.Name
		for _, p := range slices.Backward(d.prepare(m, "").Parts) {
			if p.Type != model.MediaPart {
				continue
			}
			item := attachmentItem(p)
			if seen[item] {
				continue
			}
			seen[item] = true
			anyNew = anyNew || !replied
			list = append(list, model.Concession{
				What: oneAttachment, Item: item, Change: "without " + cmp.Or(p.Name, "an attachment"),
				Loss: label(p) + " is left out, since the provider refuses it",
			})
		}
	}
	return list, anyNew
}

// setting returns the end of a refusal's message, which names the setting to change. It may be empty.
func (d *diagnosis) setting() string {
	r, options := d.refusal, &d.client.options
	if r.Fault != model.Permanent || !r.aboutContent() {
		return ""
	}
	if named := d.namedTool(); named != nil {
		return "; mend the tool " + named.Name + ", or leave it out of tools"
	}
	for _, field := range sortedKeys(options.Extra) {
		if strings.Contains(r.words, strings.ToLower(field)) {
			return "; change or remove " + field + " in extra_body"
		}
	}
	switch {
	case d.rules.API == "chat" && d.rules.WrongAPI(r.Status, r.words):
		return "; set api: responses"
	case ContainsAny(r.words, "api-version", "api version"):
		return "; change or remove api_version"
	case ContainsAny(r.words, "not support tool", "support tool use", "tool choice requires", "--jinja"):
		return "; pick a model and server that can call tools, or give the agent no tools"
	case d.turn.Temperature != nil && strings.Contains(r.words, "temperature"):
		return "; change or remove temperature"
	case cmp.Or(d.turn.Effort(""), options.ReasoningEffort) != "" && ContainsAny(r.words, "reasoning", "effort", "think"):
		return "; change or remove reasoning_effort"
	case ContainsAny(r.words, "max_tokens", "max_completion_tokens") && ContainsAny(r.words, NotTaken()...):
		return "; max_tokens_field sets the name of this field"
	case ContainsAny(r.words, "max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"):
		return "; change max_tokens, or the agent's limits.output_tokens"
	}
	return ""
}
