package puppet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	width = 64
	heads = 2
	sure  = 1e5 // so large that no temperature changes the choice
)

// The kinds of token.
const (
	normalToken  = 1
	unknownToken = 2
	controlToken = 3
	userToken    = 4
	byteToken    = 6
)

const (
	endOfTurn = "<|im_end|>"
	newline   = "<0x0A>"
	response  = "<tool_response>"
)

type vocabulary struct {
	tokens []string
	kinds  []int32
}

func (v *vocabulary) add(kind int32, tokens ...string) {
	for _, token := range tokens {
		v.tokens, v.kinds = append(v.tokens, token), append(v.kinds, kind)
	}
}

func (v *vocabulary) id(token string) int { return slices.Index(v.tokens, token) }

// gguf returns the model's file.
func (s Script) gguf() []byte {
	arguments := []rune(cmp.Or(s.Arguments, "{}"))
	half := len(arguments) / 2
	call := []string{
		"<tool_call>",
		fmt.Sprintf("\n{\"name\": %q, \"arguments\": %s", s.Tool, string(arguments[:half])),
		string(arguments[half:]) + "}\n",
		"</tool_call>",
	}
	v := new(vocabulary)
	v.add(unknownToken, "<unk>")
	v.add(controlToken, "<s>", endOfTurn, "<|im_start|>")
	for b := range 256 {
		v.add(byteToken, fmt.Sprintf("<0x%02X>", b))
	}
	v.add(normalToken, "\u2581")
	v.add(userToken, call...)
	v.add(userToken, s.Answer, response)
	return encodeGGUF(metadata(v), weights(v, call, s.Answer))
}

func weights(v *vocabulary, call []string, answer string) []tensor {
	// Each token of the chain owns one dimension, which selects the next. All others share the first.
	chain := append([]string{newline}, call...)
	owners := append(slices.Clone(chain), response)
	own := func(token string) int { return slices.Index(owners, token) + 1 }
	embedding, output := matrix("token_embd", len(v.tokens)), matrix("output", len(v.tokens))
	for id, token := range v.tokens {
		embedding.set(id, own(token), 1)
	}
	for i, next := range append(slices.Clone(call), endOfTurn) {
		output.set(v.id(next), own(chain[i]), sure)
	}
	output.set(v.id(endOfTurn), 0, sure)

	// Uniform attention notices a result anywhere in the context, and tips the first token to the answer.
	const seen = width - 1
	value, attention := matrix("blk.0.attn_v", width), matrix("blk.0.attn_output", width)
	value.set(0, own(response), 1)
	attention.set(seen, 0, 1)
	output.set(v.id(answer), own(newline), sure-10)
	output.set(v.id(answer), seen, sure)

	tensors := []tensor{embedding, output, value, attention}
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		tensors = append(tensors, tensor{name, []uint64{width}, slices.Repeat([]float32{1}, width)})
	}
	for _, name := range []string{"attn_q", "attn_k", "ffn_gate", "ffn_up", "ffn_down"} {
		tensors = append(tensors, matrix("blk.0."+name, width))
	}
	return tensors
}

func metadata(v *vocabulary) map[string]any {
	return map[string]any{
		"general.architecture":                   "llama",
		"general.name":                           Model,
		"general.file_type":                      0,
		"llama.context_length":                   32768,
		"llama.embedding_length":                 width,
		"llama.block_count":                      1,
		"llama.feed_forward_length":              width,
		"llama.attention.head_count":             heads,
		"llama.attention.head_count_kv":          heads,
		"llama.attention.layer_norm_rms_epsilon": float32(1e-5),
		"llama.rope.dimension_count":             width / heads,
		"llama.vocab_size":                       len(v.tokens),
		"tokenizer.ggml.model":                   "llama",
		"tokenizer.ggml.tokens":                  v.tokens,
		"tokenizer.ggml.scores":                  make([]float32, len(v.tokens)),
		"tokenizer.ggml.token_type":              v.kinds,
		"tokenizer.ggml.unknown_token_id":        v.id("<unk>"),
		"tokenizer.ggml.bos_token_id":            v.id("<s>"),
		"tokenizer.ggml.eos_token_id":            v.id(endOfTurn),
		"tokenizer.ggml.add_space_prefix":        false,
		"tokenizer.chat_template":                strings.TrimSpace(jinjaTemplate),
	}
}
