// Command troupe runs AI agents and teams of agents on the Model Context Protocol.
package main

import (
	"os"

	"github.com/troupe/troupe/internal/front/cli"
)

func main() { os.Exit(cli.Main()) }
