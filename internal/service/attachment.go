package service

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/text/media"
	"github.com/troupe/troupe/internal/text/textfile"
	"github.com/troupe/troupe/model"
)

// Attachment returns a file as a part of an input. Its text is not valid UTF-8 if the file's encoding is unknown.
func Attachment(name string, data []byte) (model.Part, error) {
	mediaType := media.Type(data, "")
	switch kind, _, _ := strings.Cut(mediaType, "/"); {
	case kind == "image", kind == "audio", mediaType == "application/pdf":
		return model.Part{Type: model.MediaPart, Name: name, MIME: mediaType, Data: data}, nil
	case kind != "text" && (!utf8.Valid(data) || slices.Contains(data, 0)):
		return model.Part{}, fmt.Errorf("it is not an image, a PDF or text, but %s", mediaType)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return model.Part{}, err
	}
	return model.Part{Type: model.TextPart, Name: name, Text: fmt.Sprintf("Attached file %s:\n%s", name, text)}, nil
}
