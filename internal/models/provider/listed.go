package provider

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/model"
)

// UnlistedError says that a server is well, but does not list the model. Some servers answer to any name.
type UnlistedError struct {
	ID     string
	Listed []string
}

func (e *UnlistedError) Error() string {
	return fmt.Sprintf("its server does not list %q%s", e.ID, suggest.Hint(e.ID, e.Listed))
}

// checkListed looks for a model in the pages of its server's list.
func checkListed(pages []gjson.Result, info model.Info) error {
	var entries []gjson.Result
	for _, page := range pages {
		names := page.Get("data.#.id").Array()
		if len(names) == 0 {
			names = page.Get("models.#.name").Array()
		}
		entries = append(entries, names...)
	}
	varies := regexp.MustCompile(`^models/|:latest$`)
	switch info.Provider {
	case "anthropic": // it lists dated names, and takes their aliases
		varies = regexp.MustCompile(`-(\d{8}|latest|0)$|:latest$`)
	case "openrouter": // a variant or a preset, as in :nitro or @preset/NAME
		varies = regexp.MustCompile(`:.*|@.*`)
	}
	id := varies.ReplaceAllString(info.ID, "")
	var listed []string
	for _, entry := range entries {
		if varies.ReplaceAllString(entry.Str, "") == id {
			return nil
		}
		listed = append(listed, strings.TrimPrefix(entry.Str, "models/"))
	}
	if listed == nil || id == "" {
		return nil
	}
	return &UnlistedError{info.ID, listed}
}
