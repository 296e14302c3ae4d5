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

func markdownRoutes() []web.Route {
	return []web.Route{web.Handle(web.Route{
		ID: "parseMarkdown", Pattern: "POST /v1/markdown", Reads: true,
		Summary: "Parse Markdown into trees that hold no HTML, image or unsafe link.",
	}, parseMarkdown)}
}

func parseMarkdown(x *web.Exchange, req markdownRequest) (markdownTrees, error) {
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
