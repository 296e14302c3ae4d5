package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/troupe/troupe/internal/tests/generated"
)

const flagsIntroduction = `# Commands and flags

Every command, as its --help shows it. [The command line](../commands.md) explains chat, signals and how to choose
a model, and [runs](../runs.md#statuses) has the exit codes.
`

func TestTheReferenceOfFlagsMatchesTheCommands(t *testing.T) {
	cobra.EnableCommandSorting = false // the commonest come first in the code
	defer func() { cobra.EnableCommandSorting = true }()
	out, global := newPrinter(), new(globalFlags)
	root := rootCommand(out, global, &opener{global: global}, &foreground{advisor: advisor{out, global}})
	var commands []*cobra.Command
	for _, group := range root.Groups() {
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				commands = append(commands, leaves(cmd)...)
			}
		}
	}

	var page strings.Builder
	page.WriteString(generated.Notice + flagsIntroduction + generated.Header("Command", "What it does"))
	for _, cmd := range commands {
		name := strings.TrimPrefix(cmd.CommandPath(), "troupe ")
		link := fmt.Sprintf("[`%s`](#troupe-%s)", name, strings.ReplaceAll(name, " ", "-"))
		page.WriteString(generated.Row(link, cmd.Short))
	}
	page.WriteString("\n## Flags of every command\n" + flagTable(root.PersistentFlags()))
	for _, cmd := range commands {
		page.WriteString(commandSection(cmd))
	}
	generated.Check(t, "../../../docs/reference/flags.md", page.String())
}

// leaves returns the commands at or under cmd that do work of their own. Those of parent only hold others.
func leaves(cmd *cobra.Command) (found []*cobra.Command) {
	if cmd.Hidden {
		return nil
	}
	if !cmd.HasSubCommands() || cmd.Args != nil {
		found = append(found, cmd)
	}
	for _, child := range cmd.Commands() {
		found = append(found, leaves(child)...)
	}
	return found
}

// indented finds a block of help whose columns are set with spaces.
var indented = regexp.MustCompile(`(?m)^  .*(\n  .*)*`)

func commandSection(cmd *cobra.Command) string {
	about := indented.ReplaceAllString(cmp.Or(cmd.Long, cmd.Short+"."), "\n```text\n$0\n```\n")
	synopsis := strings.TrimSuffix(cmd.UseLine(), " [flags]")
	section := fmt.Sprintf("\n## %s\n\n`%s`\n\n%s\n", cmd.CommandPath(), synopsis, about)
	if cmd.Example != "" {
		examples := strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n")
		section += "\n```sh" + examples + "\n```\n"
	}
	return section + flagTable(cmd.LocalFlags())
}

func flagTable(flags *pflag.FlagSet) string {
	var rows string
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		value, meaning := pflag.UnquoteUsage(f)
		name := strings.TrimSpace("--" + f.Name + " " + value)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
			meaning += " (default " + generated.Code(f.DefValue) + ")"
		}
		rows += generated.Row(generated.Code(name), meaning)
	})
	if rows == "" {
		return ""
	}
	return generated.Header("Flag", "Meaning") + rows
}
