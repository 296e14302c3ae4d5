// Command dockerfile checks a Dockerfile with BuildKit's own parser and lint rules, which need no engine.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

func main() {
	log.SetFlags(0)
	if err := check(); err != nil {
		log.Fatalf("Dockerfile: %v", err)
	}
}

func check() error {
	parsed, err := parser.Parse(os.Stdin)
	if err != nil {
		return err
	}
	var problems []error
	for _, warning := range parsed.Warnings {
		problems = append(problems, errors.New(warning.Short))
	}
	lint := linter.New(&linter.Config{Warn: func(rule, _, _, message string, _ []parser.Range) {
		problems = append(problems, fmt.Errorf("%s: %s", rule, message))
	}})
	_, _, err = instructions.Parse(parsed.AST, lint)
	return errors.Join(append(problems, err)...)
}
