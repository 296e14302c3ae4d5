package pack

import "github.com/troupe/troupe/internal/engine/policy"

// Pins holds expressions, by tool and then by argument.
type Pins = map[string]map[string]Text

func (l *loader) checkPins(a *Agent) {
	for _, tool := range names(a.Pin) {
		at := a.At("pin", tool)
		l.checkTool(tool, at)
		if len(a.Pin[tool]) == 0 {
			l.problems.Add(at, "name the arguments of %s to pin, as in {customer: user.name}", tool)
		}
		for _, argument := range names(a.Pin[tool]) {
			if _, err := policy.NewValue(a.Pin[tool][argument].Value); err != nil && a.Unset == nil {
				l.problems.Add(a.At("pin", tool, argument), "the pin of %s does not compile: %v", argument, err)
			}
		}
	}
}
