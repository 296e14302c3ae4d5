package httpapi

import (
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/text/markdown"
)

type markdownRequest struct {
	Texts []string `json:"texts"`
}

type markdownTrees struct {
	Trees []any `json:"trees" jsonschema:"For each text, a list of nodes: {tag, text, href, start, right, children}."`
}

const maxMarkdownTexts = 100

func (s *Server) markdownRoutes() []route {
	return []route{handle(route{
		id: "parseMarkdown", pattern: "POST /v1/markdown", reads: true,
		summary: "Parse Markdown into trees that hold no HTML, image or unsafe link.",
	}, parseMarkdown)}
}

func parseMarkdown(x *exchange, req markdownRequest) (markdownTrees, error) {
	parsed := markdownTrees{Trees: []any{}}
	if len(req.Texts) > maxMarkdownTexts {
		return parsed, web.Invalid("send at most %d texts at a time", maxMarkdownTexts)
	}
	for _, text := range req.Texts {
		if err := x.Context().Err(); err != nil {
			return parsed, err
		}
		parsed.Trees = append(parsed.Trees, markdown.Parse(text))
	}
	return parsed, nil
}
