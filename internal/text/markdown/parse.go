// Package markdown parses untrusted Markdown into a tree that holds no HTML. The console builds
// its elements from that tree, and a [Stream] lays it out for a terminal.
package markdown

import (
	"bufio"
	"bytes"
	"html"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	htmlwriter "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
)

// Text past these limits stays as it was written. The parser takes quadratic time over
// some runs of punctuation, and the limits keep that short.
const (
	maxBytes     = 64 << 10
	maxLineBytes = 4 << 10
	maxMarks     = 2048 // of emphasis and links, between two blank lines
	maxDepth     = 32
)

// Node is an element or, with no Tag, a piece of text.
type Node struct {
	Tag      string `json:"tag,omitempty"`
	Text     string `json:"text,omitempty"`
	Href     string `json:"href,omitempty"`  // of an "a": always http, https or mailto
	Start    int    `json:"start,omitempty"` // of an "ol"
	Right    bool   `json:"right,omitempty"` // a "th" or "td" is aligned to the right
	Children []Node `json:"children,omitempty"`

	spaced bool // an empty line comes before this block
}

var newParser = sync.OnceValue(func() parser.Parser {
	return goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough)).Parser()
})

// Parse returns the blocks of a text. HTML in it is text, and an image is a link to it.
func Parse(markdown string) []Node {
	if tooLong(markdown) {
		return []Node{{Tag: "p", Text: markdown}}
	}
	s := source(markdown)
	return s.children(newParser().Parse(text.NewReader(s)), 0)
}

func tooLong(markdown string) bool {
	marks := 0
	for line := range strings.Lines(markdown) {
		if strings.Trim(line, " \t\r\n") == "" {
			marks = 0
		}
		for _, mark := range []string{"*", "_", "~", "["} {
			marks += strings.Count(line, mark)
		}
		if len(line) > maxLineBytes || marks > maxMarks {
			return true
		}
	}
	return len(markdown) > maxBytes
}

type source []byte

func (s source) children(parent ast.Node, depth int) []Node {
	nodes := []Node{}
	for child := parent.FirstChild(); child != nil; child = child.NextSibling() {
		n := s.node(child)
		n.spaced = child.Type() == ast.TypeBlock && child.HasBlankPreviousLines()
		switch {
		case child.HasChildren() && depth == maxDepth:
			n.Text = s.flatten(child)
		case child.HasChildren():
			n.Children = s.children(child, depth+1)
		}
		nodes = append(nodes, n)
		if target := destination(child); target != "" && n.Href == "" { // an unsafe address is shown as text, and is no link
			nodes = append(nodes, Node{Text: " (" + target + ")"})
		}
	}
	return nodes
}

func (s source) flatten(top ast.Node) string {
	var all strings.Builder
	_ = ast.Walk(top, func(n ast.Node, entering bool) (ast.WalkStatus, error) { // it returns only our error
		if entering {
			all.WriteString(s.node(n).Text)
		}
		return ast.WalkContinue, nil
	})
	return all.String()
}

// node converts one node, less its children.
func (s source) node(n ast.Node) Node {
	switch n := n.(type) {
	case *ast.Text:
		return Node{Text: s.text(n)}
	case *ast.RawHTML:
		return Node{Text: string(n.Segments.Value(s))}
	case *ast.HTMLBlock:
		block := n.Lines().Value(s)
		if n.HasClosure() {
			block = append(block, n.ClosureLine.Value(s)...)
		}
		return Node{Tag: "p", Text: string(block)}
	case *ast.CodeBlock, *ast.FencedCodeBlock:
		return Node{Tag: "pre", Text: string(n.Lines().Value(s))}
	case *ast.Link:
		return link(destination(n), "")
	case *ast.Image:
		return link(destination(n), "Image: ")
	case *ast.AutoLink:
		return link(string(n.URL(s)), string(n.Label(s)))
	case *ast.Heading:
		return Node{Tag: "h" + strconv.Itoa(min(n.Level+2, 6))} // headings rank below the page's own
	case *ast.List:
		if n.IsOrdered() {
			return Node{Tag: "ol", Start: n.Start}
		}
	case *gfm.TableCell:
		return Node{Tag: tag(n), Right: n.Alignment == gfm.AlignRight}
	}
	return Node{Tag: tag(n)}
}

func tag(n ast.Node) string {
	switch n := n.(type) {
	case *ast.Paragraph:
		return "p"
	case *ast.Blockquote:
		return "blockquote"
	case *ast.List:
		return "ul"
	case *ast.ListItem:
		return "li"
	case *ast.ThematicBreak:
		return "hr"
	case *ast.CodeSpan:
		return "code"
	case *ast.Emphasis:
		if n.Level == 1 {
			return "em"
		}
		return "strong"
	case *gfm.Strikethrough:
		return "del"
	case *gfm.Table:
		return "table"
	case *gfm.TableHeader, *gfm.TableRow:
		return "tr"
	case *gfm.TableCell:
		if n.Parent().Kind() == gfm.KindTableHeader {
			return "th"
		}
		return "td"
	}
	return "span"
}

func (s source) text(n *ast.Text) string {
	value := string(n.Value(s))
	if !n.IsRaw() {
		value = unescape(n.Value(s))
	}
	if n.SoftLineBreak() || n.HardLineBreak() {
		value += "\n" // a model that breaks a line means it, as in a poem or an address
	}
	return value
}

// unescape resolves backslashes and entities in one pass, which only goldmark's HTML writer does.
func unescape(raw []byte) string {
	if !bytes.ContainsAny(raw, `\&`) {
		return string(raw)
	}
	var escaped strings.Builder
	w := bufio.NewWriterSize(&escaped, len(raw))
	htmlwriter.DefaultWriter.Write(w, raw)
	_ = w.Flush() // writing to a Builder cannot fail
	return html.UnescapeString(escaped.String())
}

func destination(n ast.Node) string {
	switch n := n.(type) {
	case *ast.Link:
		return unescape(n.Destination)
	case *ast.Image:
		return unescape(n.Destination)
	}
	return ""
}

func link(target, label string) Node {
	u, err := url.Parse(target)
	if err != nil || u.Scheme != "mailto" && (u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return Node{Tag: "span", Text: label}
	}
	return Node{Tag: "a", Text: label, Href: u.String()}
}
