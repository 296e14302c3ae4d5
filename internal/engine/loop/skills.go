package loop

import (
	"encoding/json"
	"path"

	"github.com/troupe/troupe/internal/engine/policy"
)

// keptAs returns the name under which a call's result outlasts compaction, or "". A skill's
// instructions do, and its other files do not: the model knows where to get those again.
func (c *call) keptAs() string {
	var args struct{ Name, File string }
	if c.Name != policy.LoadSkill || json.Unmarshal(c.arguments, &args) != nil {
		return ""
	}
	if args.File != "" && path.Clean(args.File) != "SKILL.md" {
		return ""
	}
	return "skill " + args.Name
}
