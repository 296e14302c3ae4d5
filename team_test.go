package troupe_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe"
)

func ExampleBuildTeam() {
	ctx := context.Background()
	files, err := os.MkdirTemp("", "team")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(files)
	team, err := troupe.BuildTeam(ctx, "examples/doc-review", troupe.TeamOptions{Options: troupe.Options{DataDir: files}})
	if err != nil {
		log.Fatal(err)
	}
	for _, attached := range team.Attached() {
		fmt.Printf("%s: %s\n", attached.Server, attached.Why)
	}

	run, err := team.Run(ctx, troupe.Input{Text: "A launch plan"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(run.Status, "for the", run.Waiting[0].Role)

	_, err = team.Client("approval-mcp").CallTool(ctx, &mcp.CallToolParams{
		Name: "resolve_approval", Arguments: map[string]string{"approvalId": run.Waiting[0].ID, "decision": "request-changes"},
	})
	if err != nil {
		log.Fatal(err)
	}
	if run, err = team.Resume(ctx, run.ID, troupe.Limits{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(run.Output)
	fmt.Println(team.Shutdown(), "joined")
	// Output:
	// team-mcp: it has 2 members
	// approval-mcp: it has 1 human role
	// team-fs: the team asks for it
	// mem-mcp: the team asks for it
	// waiting for the reviewer
	// The reviewer did not approve plan.md, so it stays a draft.
	// 4 joined
}

func TestATeamTakesItsMembersFromTheResolverAndItsModelFromTheOverride(t *testing.T) {
	const (
		ref    = `{"kind":"range","name":"editor","range":"^1","component_type":"agent"}`
		editor = `{"name":"editor","version":"%s","instructions":"Edit.","max_tokens":100,"max_iterations":2,"connectors":[],
			"llm":{"slot":{"type":"llm_provider","name":"edit-llm","tested_value":"anthropic"}}}`
	)
	path := filepath.Join(t.TempDir(), "desk.json")
	err := os.WriteFile(path, []byte(`{"name":"desk","version":"1.0.0","entry_point":`+ref+`,"members":[{"agent":`+ref+`}],
		"limits":{"max_team_depth":2,"max_team_total_tokens":5000,"max_team_wall_clock_seconds":600},
		"built_in_servers":[{"kind":"range","name":"mem-mcp","range":"^1"}]}`), 0o600)
	fixed, modelErr := troupe.NewModel(troupe.ModelConfig{Provider: "fixed"})
	if err := errors.Join(err, modelErr); err != nil {
		t.Fatal(err)
	}
	build := func(version string, failure error) (*troupe.Team, error) {
		return troupe.BuildTeam(t.Context(), path, troupe.TeamOptions{
			Options: troupe.Options{Model: fixed, DataDir: t.TempDir()},
			Resolve: func(name, wanted string) ([]byte, error) {
				if name != "editor" || wanted != "^1" {
					t.Errorf("the resolver was asked for %s %s", name, wanted)
				}
				return fmt.Appendf(nil, editor, version), failure
			},
		})
	}
	if _, err := build("2.0.0", nil); err == nil || !strings.Contains(err.Error(), "does not meet editor@^1") {
		t.Errorf("a version out of range gave %v", err)
	}
	if _, err := build("1.2.0", errors.New("the registry is down")); err == nil || !strings.Contains(err.Error(), "editor; the registry is down") {
		t.Errorf("a failing resolver gave %v", err)
	}

	team, err := build("1.2.0", nil)
	if err != nil {
		t.Fatal(err)
	}
	if run, err := team.Run(t.Context(), troupe.Input{Text: "Go"}); err != nil || run.Agent != "desk" || !strings.Contains(run.Output, "fixed model") {
		t.Errorf("the run gave %+v, %v", run, err)
	}
	if team.Client("mem-mcp") == nil || team.Client("team-mcp") != nil || team.Client("approval-mcp") != nil || team.Client("team-fs") != nil {
		t.Errorf("only mem-mcp should have a client; attached: %v", team.Attached())
	}
	if got := [4]int{team.HostingTasks(), team.Shutdown(), team.HostingTasks(), team.Shutdown()}; got != [4]int{1, 1, 0, 0} {
		t.Errorf("tasks, joined, tasks, joined = %v", got)
	}
}
