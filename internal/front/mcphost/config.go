package mcphost

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Clients returns the MCP clients that ClientConfig knows.
func Clients() []string { return []string{"claude-code", "claude-desktop", "cursor", "vscode"} }

// ClientConfig returns the JSON that makes an MCP client start command as the stdio server
// called name, and says which file it goes in.
func ClientConfig(client, name string, command []string) (config, file string, err error) {
	if len(command) == 0 {
		return "", "", errors.New("there is no command for the client to start")
	}
	server := struct {
		Type    string   `json:"type,omitempty"`
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}{"stdio", command[0], command[1:]}
	key := "mcpServers"
	switch client {
	case "claude-code":
		file = ".mcp.json"
	case "claude-desktop":
		file, server.Type = "claude_desktop_config.json", ""
	case "cursor":
		file = ".cursor/mcp.json"
	case "vscode":
		file, key = ".vscode/mcp.json", "servers"
	default:
		return "", "", fmt.Errorf("there is no client %q: use one of %s", client, strings.Join(Clients(), ", "))
	}
	data, err := json.MarshalIndent(map[string]any{key: map[string]any{name: server}}, "", "  ")
	return string(data) + "\n", file, err
}
