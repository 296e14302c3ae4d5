package markdown

import (
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/text/terminal"
)

func rendered(pieces ...string) (out string) {
	s := NewStream(terminal.New(io.Discard))
	for _, piece := range pieces {
		out += s.Write(piece)
	}
	return out + s.Close()
}

var examples = []struct{ name, source, want string }{
	{"marks go", "# Title\n\nSome **bold**, *slanted* and `a*b` \\* &amp;.", "Title\n\nSome bold, slanted and a*b * &.\n"},
	{"line breaks stay", "Roses\r\nViolets", "Roses\nViolets\n"},
	{"links show their target", "[docs](https://a.example) <https://b.example>", "docs (https://a.example) https://b.example\n"},
	{"so do links that lead to a file", "[main](./main.go)", "main (./main.go)\n"},
	{"an escaped entity stays", `\&amp;`, "&amp;\n"},
	{"lists nest", "Do:\n1. one\n   - in\n\n   more\n2. two\n\nDone", "Do:\n1. one\n   • in\n\n   more\n2. two\n\nDone\n"},
	{"code is literal", "````md\n# a\n\n```\n- *b*\n````\nafter", "  # a\n  \n  ```\n  - *b*\nafter\n"},
	{"code in an item", "- run\n\n  ```\n  a\n\n  b\n  ```", "• run\n\n    a\n\n    b\n"},
	{"unclosed code", "```\nx := 1", "  x := 1\n"},
	{"quotes", "> a\n> b", "│ a\n│ b\n"},
	{"tables align", "| 名前 | n |\n|---|--:|\n| a | 100 |", "名前    n\n─────────\na     100\n"},
	{"wide tables become records", "| a | b |\n|-|-|\n| 1 | " + strings.Repeat("x", 98) + " |", "a: 1\nb:\n  " + strings.Repeat("x", 98) + "\n"},
	{"HTML stays text", "a <b>c</b>\n\n<!-- x\ny -->", "a <b>c</b>\n\n<!-- x\ny -->\n"},
	{"escapes are spelled out", "\x1b[2J &#27;[2J &#x202e;", `\u001b[2J \u001b[2J \u202e` + "\n"},
	{"long lines wrap", strings.Repeat("word ", 21), strings.Repeat("word ", 19) + "word\nword\n"},
}

func TestRenderingDoesNotDependOnHowTheTextIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, e := range examples {
		for range 20 {
			i := random.IntN(len(e.source))
			j := i + random.IntN(len(e.source)-i)
			if got := rendered(e.source[:i], e.source[i:j], e.source[j:]); got != e.want {
				t.Fatalf("%s, cut at %d and %d:\ngot  %q\nwant %q", e.name, i, j, got, e.want)
			}
		}
	}
}

func TestBlocksComeOutAsSoonAsTheyAreWhole(t *testing.T) {
	s := NewStream(terminal.New(io.Discard))
	for _, step := range [][2]string{{"One\n", ""}, {"\n- a\n", "One\n"}, {"- b\n", "\n• a\n"}, {"```\nx\n", "• b\n  x\n"}} {
		if got := s.Write(step[0]); got != step[1] {
			t.Errorf("after %q: got %q, want %q", step[0], got, step[1])
		}
	}
}

func TestNoMarkupLetsAnEscapeThrough(t *testing.T) {
	pieces := []string{"\n", "\n\n", "- ", "1. ", "> ", "```", "`", "*", "|", "|-|", "[", "](", ")", "<", ">", "&#27;", "\x1b", "\r", " ", "a", "#", "]: "}
	random := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		var source []string
		for range 20 {
			source = append(source, pieces[random.IntN(len(pieces))])
		}
		if got := rendered(source...); got != terminal.Safe(got) {
			t.Fatalf("%q gave %q", source, got)
		}
	}
}

func TestTextNestedPastTheLimitIsStillShown(t *testing.T) {
	for depth := maxDepth - 4; depth < maxDepth+2; depth++ {
		quote := strings.Repeat("> ", depth)
		for _, block := range []string{"deep", "- deep", "|deep|\n" + quote + "|-|"} {
			if got := rendered(quote + block); !strings.Contains(got, "deep") {
				t.Errorf("%q in %d quotes gave %q", block, depth, got)
			}
		}
	}
}
