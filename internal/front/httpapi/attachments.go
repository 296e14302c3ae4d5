package httpapi

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

type attachment struct {
	Name string `json:"name"`
	Data string `json:"data" jsonschema:"An image, audio, a PDF or text, in base64."`
}

// partsOf returns a request's input and then its attachments. An input that is blank is left out.
func partsOf(input json.RawMessage, attachments []attachment) (parts []model.Part, err error) {
	if text := inputText(input); strings.TrimSpace(text) != "" {
		parts = append(parts, model.Text(text))
	}
	for _, file := range attachments {
		part, err := file.part()
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func (a attachment) part() (model.Part, error) {
	data, err := base64.StdEncoding.DecodeString(a.Data)
	if err != nil || a.Name == "" {
		return model.Part{}, web.Invalid("each attachment needs a name, and its data in base64")
	}
	part, err := service.Attachment(a.Name, data)
	if err != nil {
		return model.Part{}, web.Invalid("%.100s cannot be attached: %v", a.Name, err)
	}
	if !utf8.ValidString(part.Text) {
		return model.Part{}, web.Invalid("%.100s cannot be attached, as its text is not UTF-8: save it as that", a.Name)
	}
	return part, nil
}
