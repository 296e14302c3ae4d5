package mcpclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/tools/skills"
	"github.com/troupe/troupe/tool"
)

// A server with this extension lists its skills, each with the digests of its files, and serves those as resources.
const skillsExtension = "io.modelcontextprotocol/skills"

type servedSkill struct {
	skills.Skill
	path  string                // tells it from another of the same name
	files map[string]servedFile // by their paths in the skill
}

type servedFile struct {
	URI    string
	Digest string // empty for a skill that the server makes up at each read
	Size   float64
}

// addSkills offers the server's skills. If they cannot be listed, its tools are still offered.
func (s *session) addSkills(ctx context.Context, cat *catalog) {
	c := s.open(ctx, nil, s.server.Timeout)
	defer c.close()
	var listed []servedSkill
	note, err := c.pages(methodListSkills, func(p *page) {
		for _, raw := range p.Skills {
			if uri, skill, err := decodeSkill(raw); err != nil {
				cat.notes = append(cat.notes, fmt.Sprintf("skill %q is left out: %v", excerpt([]byte(uri)), err))
			} else if !skill.ForPeople {
				listed = append(listed, skill)
			}
		}
	})
	if err != nil {
		note = fmt.Sprintf("its skills are left out: %v", err)
		listed = nil
	}
	if len(listed) > skills.MaxSkills {
		note = fmt.Sprintf("it has %d skills, and only the first %d are offered", len(listed), skills.MaxSkills)
		listed = listed[:skills.MaxSkills]
	}
	if note != "" {
		cat.notes = append(cat.notes, note)
	}
	if len(listed) > 0 {
		cat.offerSkills(listed)
	}
}

// offerSkills adds the tool that loads skills. Those that share a name go by their paths.
func (cat *catalog) offerSkills(listed []servedSkill) {
	count := map[string]int{}
	for _, skill := range listed {
		count[skill.Name]++
	}
	byName := map[string]servedSkill{}
	for _, skill := range listed {
		if count[skill.Name] > 1 {
			byName[skill.path] = skill
		} else {
			byName[skill.Name] = skill
		}
	}
	var offered []skills.Skill
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		offered = append(offered, skills.Skill{Name: name, Description: byName[name].Description})
	}
	cat.how[skills.ServerTool] = calling{method: methodReadResource, skills: byName}
	spec := skills.ServerSpec(offered)
	spec.Private = cat.libraryLabels().Private // its files are resources like any other
	cat.specs = append(cat.specs, spec)
}

func decodeSkill(raw json.RawMessage) (uri string, s servedSkill, err error) {
	var entry struct {
		URI         string
		Frontmatter skills.Skill
		Resources   json.RawMessage
	}
	_ = json.Unmarshal(raw, &entry) // a field of the wrong type counts as absent
	root, isMain := strings.CutSuffix(entry.URI, "/"+skills.MainFile)
	if !isMain {
		return entry.URI, s, fmt.Errorf("its URI does not end in /%s", skills.MainFile)
	}
	s.Skill, err = entry.Frontmatter.Tidy()
	if err != nil {
		return entry.URI, s, err
	}
	s.path = excerpt([]byte(strings.TrimPrefix(root, "skill://")))
	s.files = map[string]servedFile{}
	if as[string](entry.Resources) == "dynamic" {
		s.files[skills.MainFile] = servedFile{URI: entry.URI}
		return entry.URI, s, nil
	}
	for _, file := range as[[]servedFile](entry.Resources) {
		name, inside := strings.CutPrefix(file.URI, root+"/")
		if plain, err := url.PathUnescape(name); err == nil {
			name = plain
		}
		if clean, _ := (skills.Request{File: name}).Path(); !inside || clean != name || file.Digest == "" {
			return entry.URI, s, fmt.Errorf("its file %q is outside it, or has no digest", excerpt([]byte(file.URI)))
		}
		s.files[name] = file
	}
	if _, ok := s.files[skills.MainFile]; !ok {
		return entry.URI, s, fmt.Errorf("its resources do not list its %s", skills.MainFile)
	}
	return entry.URI, s, nil
}

// loadSkill reads only what the server listed, so nothing that a model wrote reaches the server this way.
func (c *call) loadSkill(served map[string]servedSkill) (*tool.Result, error) {
	request := as[skills.Request](c.Arguments)
	skill := served[request.Name]
	name, _ := request.Path() // a path that leaves the skill is not among its files
	file, listed := skill.files[name]
	if !listed {
		return tool.Error("the skill has no such file"), nil
	}
	if file.Size > skills.MaxFileBytes {
		return tool.Error(fmt.Sprintf("%s is over the limit of %d MiB", name, skills.MaxFileBytes>>20)), nil
	}
	raw, err := c.send(methodReadResource, &params{URI: file.URI})
	if err != nil {
		return nil, err
	}
	result, err := skill.verified(name, bytesOf(raw))
	if err != nil {
		c.session.changed() // the list may only be out of date
		return tool.Error(fmt.Sprintf("%s was not loaded: %v. If the skill has just changed, try once more.", name, err)), nil
	}
	return result, nil
}

// bytesOf returns the file that a resource holds.
func bytesOf(result json.RawMessage) []byte {
	contents := as[[]struct {
		Text string
		Blob []byte
	}](decodeOutcome(result).Contents)
	if len(contents) == 0 {
		return nil
	}
	return []byte(cmp.Or(contents[0].Text, string(contents[0].Blob)))
}

// verified returns one of the skill's files, if it is what the server's list said.
func (s servedSkill) verified(name string, data []byte) (*tool.Result, error) {
	file := s.files[name]
	matches := float64(len(data)) == file.Size && fmt.Sprintf("sha256:%x", sha256.Sum256(data)) == file.Digest
	if file.Digest != "" && !matches {
		return nil, errors.New("it does not match the digest that its server listed")
	}
	if name != skills.MainFile {
		return skills.File(name, data), nil
	}
	said, body, err := skills.Parse(data)
	if err != nil {
		return nil, err
	}
	said, _ = said.Tidy()
	if said != s.Skill { // the listed one is tidy, so one that is not differs
		return nil, errors.New("its name or description is not the one that its server listed")
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(s.files)), func(other string) bool { return other == name })
	return tool.Text(skills.Instructions(body, others)), nil
}
