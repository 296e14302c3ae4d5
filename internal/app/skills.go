package app

import (
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/skills"
	"github.com/troupe/troupe/tool"
)

// foundSkills is what an agent's folders held when it was first needed.
type foundSkills struct {
	folders  []skills.Folder
	problems pack.Problems
}

func (a *App) skillsOf(agent *pack.Agent) foundSkills {
	found, _ := a.skills.get(agent.Name, func() (found foundSkills, _ error) {
		var paths []string
		for _, folder := range agent.Skills {
			paths = append(paths, folder.Value)
		}
		var problems []error
		found.folders, problems = skills.Find(paths...)
		for _, problem := range problems {
			found.problems.Add(agent.At("skills"), "%v", problem)
		}
		return found, nil
	})
	return found
}

// withSkills adds an agent's skills to its tools, and warns of those that are left out.
func (a *App) withSkills(agent *pack.Agent, tools tool.Set) tool.Set {
	found := a.skillsOf(agent)
	for _, problem := range found.problems {
		a.warnOnce(problem)
	}
	return skills.With(tools, a.ToolGlobs(agent), found.folders)
}

// ListSkills returns the tools that are available to an agent once it has its skills, and the skills that are left out.
func (a *App) ListSkills(agent *pack.Agent, available []tool.Spec) ([]tool.Spec, pack.Problems) {
	found := a.skillsOf(agent)
	return skills.Specs(available, a.ToolGlobs(agent), found.folders), found.problems
}
