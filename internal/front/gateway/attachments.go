package gateway

import (
	"encoding/base64"
	"strings"

	"github.com/troupe/troupe/model"
)

// attachments is what a reply has beside its text. OpenAI's format has no place for
// an image, so images take the form that OpenRouter gives them.
type attachments struct {
	Images      []image      `json:"images,omitempty"`
	Annotations []annotation `json:"annotations,omitempty"`
}

type image struct {
	Type  string `json:"type"`
	Image struct {
		URL string `json:"url"`
	} `json:"image_url"`
}

type annotation struct {
	Type     string      `json:"type"`
	Citation urlCitation `json:"url_citation"`
}

// urlCitation has the indexes that clients require. They are zero, since a reply does not keep them.
type urlCitation struct {
	URL     string `json:"url"`
	Title   string `json:"title"`
	Content string `json:"content,omitempty"`
	Start   int    `json:"start_index"`
	End     int    `json:"end_index"`
}

func attachmentsOf(parts []model.Part, citations []model.Citation) (a attachments) {
	for _, p := range parts {
		if p.Type == model.MediaPart && strings.HasPrefix(p.MIME, "image/") {
			picture := image{Type: "image_url"}
			picture.Image.URL = "data:" + p.MIME + ";base64," + base64.StdEncoding.EncodeToString(p.Data)
			a.Images = append(a.Images, picture)
		}
	}
	for _, c := range citations {
		a.Annotations = append(a.Annotations, annotation{"url_citation", urlCitation{URL: c.URL, Title: c.Title, Content: c.Quote}})
	}
	return a
}
