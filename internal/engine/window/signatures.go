package window

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/tool"
)

// RunCodeTool is the tool that runs a script.
const RunCodeTool = "troupe__run_code"

const (
	runCodeDescription = "Run JavaScript that calls your other tools. Use it to filter or add up large results, " +
		"or to make many calls. `code` is the body of an async function, and you see only what it returns or " +
		"passes to console.log. `await tools.NAME(args)` gives a tool's whole result: its structured content, " +
		"or else its text, parsed if that is JSON. An error or a denial throws. Promise.all makes reads side by side. " +
		"There are no imports, files, network or timers, and nothing is kept from one script to the next."
	runCodeSchema = `{"type":"object","properties":{"code":{"type":"string"}},"required":["code"]}`
)

// RunCodeSpec describes RunCodeTool. The model is shown its other tools' signatures too: see describe.
func RunCodeSpec() tool.Spec {
	return tool.Spec{
		Name: RunCodeTool, Description: runCodeDescription, Input: json.RawMessage(runCodeSchema), ReadOnly: true,
	}
}

// describe returns a tool's description in the list of all tools.
func describe(spec tool.Spec, all []tool.Spec) string {
	if spec.Name != RunCodeTool {
		return spec.Description
	}
	lines := []string{spec.Description}
	for _, other := range all {
		if other.Name != RunCodeTool {
			lines = append(lines, signature(other))
		}
	}
	return strings.Join(lines, "\n")
}

// signatureOf returns the line that a search adds for a tool, which is none without RunCodeTool.
func (t *Tools) signatureOf(name string) string {
	if name == RunCodeTool || !slices.Contains(t.pinned, RunCodeTool) {
		return ""
	}
	return "\n  " + signature(t.byName[name])
}

func signature(spec tool.Spec) string {
	return "tools" + contract.Accessor(spec.Name) + "(" + contract.TypeOf(spec.Input) + "): " + contract.TypeOf(spec.Output)
}
