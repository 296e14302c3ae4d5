// Package provider makes a [model.Model] from its settings.
package provider

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/troupe/troupe/internal/models/catalogue"
	"github.com/troupe/troupe/internal/models/provider/script"
	"github.com/troupe/troupe/model"
)

// Config describes one model. Only Provider is always needed.
type Config struct {
	Name     string // the alias; by default PROVIDER/MODEL
	Provider string // one of [Names]
	Model    string // the provider's name for it; on Azure, the deployment's

	BaseURL    string
	APIKey     string // by default, the value of [KeyVariable]
	Headers    map[string]string
	API        string // "chat" or "responses", for openai, azure and openai-compat; by default, the one that works
	APIVersion string // for azure; empty picks its versionless API

	Price         *model.Price         // by default, the catalogue's
	ContextWindow int                  // likewise
	Catalogue     *catalogue.Catalogue // by default, the built-in one

	MaxTokens       int
	Temperature     *float64
	ReasoningEffort string
	MaxTokensField  string          // what the chat API calls MaxTokens
	ExtraBody       json.RawMessage // an object that is merged into every request

	MaxInFlight       int           // zero is no limit
	IdleTimeout       time.Duration // the longest silence within one request
	AllowInsecureHTTP bool

	Replies []script.Reply // for script

	Getenv func(string) string // reads the provider's usual variables; by default, os.Getenv

	defaultCap int // MaxTokens, if troupe chose it
}

func (c Config) getenv(name string) string {
	if c.Getenv == nil {
		return os.Getenv(name)
	}
	return c.Getenv(name)
}

// MissingKeyError says that a provider needs a key and has none.
type MissingKeyError struct {
	Provider string
	Variable string
}

func (e *MissingKeyError) Error() string {
	return fmt.Sprintf("%s needs a key: set %s, or api_key in the pack", e.Provider, e.Variable)
}
