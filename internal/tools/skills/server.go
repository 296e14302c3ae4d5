package skills

import (
	"encoding/json"

	"github.com/troupe/troupe/tool"
)

// ServerTool is the name, on its server, of the tool that loads that server's skills. So they pass through
// any tool.Set as tools do, for the user who may see them. An agent gets them by [With], and never this tool.
const ServerTool = "troupe_load_skill"

// serverInput is that tool's schema, which is also the list of the skills.
type serverInput struct {
	Type       string `json:"type"`
	Properties struct {
		Name struct {
			OneOf []choice `json:"oneOf"`
		} `json:"name"`
		File struct {
			Type string `json:"type"`
		} `json:"file"`
	} `json:"properties"`
	Required []string `json:"required"`
}

type choice struct {
	Name        string `json:"const"`
	Description string `json:"description"`
}

// ServerSpec describes the [ServerTool] of a server with these skills. It sends nothing, since the server
// hears only the names that it listed itself.
func ServerSpec(skills []Skill) tool.Spec {
	input := serverInput{Type: "object", Required: []string{"name"}}
	input.Properties.File.Type = "string"
	for _, s := range skills {
		input.Properties.Name.OneOf = append(input.Properties.Name.OneOf, choice{s.Name, s.Description})
	}
	schema, _ := json.Marshal(input) // only strings
	return tool.Spec{
		Name: ServerTool, Description: "Loads one of this server's skills, or a file of one.", Input: schema,
		ReadOnly: true, Untrusted: true,
	}
}

func choicesOf(spec tool.Spec) []choice {
	var input serverInput
	_ = json.Unmarshal(spec.Input, &input) // another tool of that name has none
	return input.Properties.Name.OneOf
}
