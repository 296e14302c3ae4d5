package budget

import (
	"regexp"
	"strings"

	"github.com/troupe/troupe/model"
)

// What a request takes beyond its text, in tokens. Each is at the high end of what providers count.
const (
	templateTokens = 40  // around a whole request, with a template's default instructions
	messageTokens  = 8   // around a message, a call or a tool
	toolUseTokens  = 400 // for the text that explains tools to a model
	imageTokens    = 5000
	pdfPageTokens  = 3000
	// mediaBytesPerToken stands in for the length of a recording, or of a PDF whose pages cannot be counted.
	mediaBytesPerToken = 20
)

// RequestTokens estimates a request's input tokens. Like every estimate here, it errs high.
func RequestTokens(req *model.Request) int {
	tokens := templateTokens + TextTokens(req.Instructions) + TextTokens(req.Output)
	if len(req.Tools) > 0 {
		tokens += toolUseTokens
	}
	for _, t := range req.Tools {
		tokens += messageTokens + TextTokens(t.Name) + TextTokens(t.Description) + TextTokens(t.Input)
	}
	return tokens + MessageTokens(req.Messages)
}

// MessageTokens estimates the tokens that messages add to a request.
func MessageTokens(messages []*model.Message) (tokens int) {
	for _, m := range messages {
		tokens += messageTokens + TextTokens(m.CallID) + PartTokens(m.Parts)
	}
	return tokens
}

// PartTokens estimates the tokens of a reply, or of a message's content.
func PartTokens(parts []model.Part) (tokens int) {
	for _, p := range parts {
		tokens += TextTokens(p.Text)
		switch p.Type {
		case model.CallPart:
			tokens += messageTokens + TextTokens(p.Name) + TextTokens(p.Arguments)
		case model.MediaPart:
			tokens += mediaTokens(p)
		}
	}
	return tokens
}

func mediaTokens(p model.Part) int {
	if strings.HasPrefix(p.MIME, "image/") {
		return imageTokens
	}
	if p.MIME == "application/pdf" {
		if pages := regexp.MustCompile(`/Type\s*/Page\b`).FindAllIndex(p.Data, -1); pages != nil {
			return len(pages) * pdfPageTokens
		}
	}
	return max(len(p.Data)/mediaBytesPerToken, pdfPageTokens)
}

// TextTokens estimates a text's tokens without knowing the tokenizer.
//
// Tokenizers agree on little but that common words are cheap. So every byte counts as a token,
// except for letters that could continue a word, and for blanks that a neighbour would absorb.
func TextTokens[T ~string | ~[]byte](text T) (tokens int) {
	const (
		maxLetters = 4 // in one token
		maxBlanks  = 3
		maxWord    = 24 // a longer run of letters and digits is a key, a hash or base64
	)
	var last byte
	length := 0 // of the token so far, without a blank that leads it
	word := 0   // letters and digits in a row
	for i := range len(text) {
		c := text[i]
		word++
		if !isLetter(c) && !isDigit(c) && (word <= maxWord || c != '+' && c != '/') {
			word = 0
		}
		switch {
		case word > maxWord:
			tokens++
		case isLetter(c) && last == ' ':
			length = 1
		case isLetter(c) && isLetter(last) && length < maxLetters && couldFollow(last, c, length):
			length++
		case c == ' ' && last == ' ' && length < maxBlanks:
			length++
		default:
			tokens++
			length = 1
		}
		last = c
	}
	return tokens
}

// couldFollow reports whether two letters are likely to be in one token.
func couldFollow(last, next byte, length int) bool {
	if next < 'a' {
		return last < 'a' && length == 1
	}
	return length == 1 || isVowel(last) || isVowel(next)
}

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isVowel(c byte) bool {
	c |= 0x20
	return c == 'a' || c == 'e' || c == 'i' || c == 'o' || c == 'u'
}

// Fill estimates the counts that a provider has left out of a usage, for a call that it did take.
// The estimates are functions, since most providers leave nothing out.
func Fill(u model.Usage, input, output func() int) model.Usage {
	if u.InputTokens <= 0 {
		u.InputTokens = input()
		u.Estimated = true
	}
	if u.OutputTokens <= 0 {
		u.OutputTokens = output()
		u.Estimated = u.Estimated || u.OutputTokens > 0
	}
	return u
}
