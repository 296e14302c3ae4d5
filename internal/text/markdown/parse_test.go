package markdown

import (
	"strings"
	"testing"
)

// outline writes elements as tag(content).
func outline(nodes []Node) (s string) {
	for _, n := range nodes {
		if content := n.Text + outline(n.Children); n.Tag == "" {
			s += content
		} else {
			s += strings.TrimSpace(n.Tag+" "+n.Href) + "(" + content + ")"
		}
	}
	return s
}

func TestMarkupStaysTextAndOnlyWebLinksSurvive(t *testing.T) {
	for markdown, want := range map[string]string{
		"# A *b* **c** ~~d~~ `<e>&amp;`":           "h3(A em(b) strong(c) del(d) code(<e>&amp;))",
		"- a\n- b\n\n> c\nd":                       "ul(li(span(a))li(span(b)))blockquote(p(c\nd))",
		"|a|\n|-|\n|b|":                            "table(tr(th(a))tr(td(b)))",
		"```go\nx < 1\n```":                        "pre(x < 1\n)",
		`\*a\* &lt; \&amp; &#65;`:                  "p(*a* < &amp; A)",
		"a <img src=x onerror=y> b":                "p(a <img src=x onerror=y> b)",
		"<script>\nx\n</script>":                   "p(<script>\nx\n</script>)",
		"[a](https://example.com/?b=1&amp;c=2)":    "p(a https://example.com/?b=1&c=2(a))",
		"![a](https://example.com/a.png)":          "p(a https://example.com/a.png(Image: a))",
		"[a](javascript:x) [b](java&#115;cript:x)": "p(span(a) (javascript:x) span(b) (javascript:x))",
		"<javascript:x> [a](data:text/html,x)":     "p(span(javascript:x) span(a) (data:text/html,x))",
		"[a](//example.com) [b](#token=x)":         "p(span(a) (//example.com) span(b) (#token=x))",
	} {
		if got := outline(Parse(markdown)); got != want {
			t.Errorf("%q gave %q, want %q", markdown, got, want)
		}
	}
}

func TestTextPastTheLimitsIsKept(t *testing.T) {
	if got := outline(Parse(strings.Repeat(">", 500) + " deep")); strings.Count(got, "(") != maxDepth+1 || !strings.Contains(got, "deep") {
		t.Errorf("deep quotes gave %s", got)
	}
	for _, long := range []string{strings.Repeat("`a` ", maxLineBytes), strings.Repeat("*a*\n", maxMarks), strings.Repeat("*a*\n\n", maxBytes)} {
		if outline(Parse(long)) != "p("+long+")" {
			t.Errorf("%d bytes were not left as written", len(long))
		}
	}
}

func BenchmarkUnclosedPunctuation(b *testing.B) {
	for _, piece := range []string{"[a](", "*a_ ", "[", "> "} {
		line := strings.Repeat(piece, min(maxLineBytes/len(piece), maxMarks)-1) + "\n\n"
		b.Run(piece, func(b *testing.B) {
			for b.Loop() {
				Parse(strings.Repeat(line, maxBytes/maxLineBytes))
			}
		})
	}
}
