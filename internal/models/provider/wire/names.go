package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/troupe/troupe/model"
)

const maxNameLength = 64

// ToolName returns a name that every provider takes. A legal name is kept; any other
// gets a hash of the whole as a suffix, so that it is stable and stays distinct.
func ToolName(name string) string {
	legal := strings.Map(legalRune, name)
	if legal == "" || legal[0] == '-' || legal[0] >= '0' && legal[0] <= '9' {
		legal = "_" + legal
	}
	if legal == name && len(name) <= maxNameLength {
		return name
	}
	suffix := "_" + Digest(name, 8)
	return legal[:min(len(legal), maxNameLength-len(suffix))] + suffix
}

// IDRules say which call IDs a server takes.
type IDRules struct {
	MaxLength int
	Plain     bool // only letters, digits, _ and -
	Regular   bool // exactly nine letters and digits
	Always    bool // the rules hold even for IDs that the server itself made
}

// Without returns the rules after a server has refused an ID.
func (r IDRules) Without(conceded Conceded) IDRules {
	if conceded.Has(IrregularIDs) {
		return IDRules{Regular: true, Always: true}
	}
	return r
}

// CallID returns the ID under which a call or a result in m is sent. A long ID goes back whole to the
// model that made it, since a proxy may keep a signature in it. Any other ID is kept if the rules
// allow, since some models read meaning into theirs, and otherwise gets a stable stand-in.
func (r IDRules) CallID(id string, m *model.Message) string {
	const regularLength, longestUnsigned = 9, 40
	isPlain := id != "" && strings.Map(legalRune, id) == id
	switch {
	case m.Source != "" && !r.Always && len(id) > longestUnsigned:
		return id
	case r.Regular && isPlain && len(id) == regularLength && !strings.ContainsAny(id, "_-"):
		return id
	case r.Regular:
		return Digest(id, regularLength)
	case len(id) > r.MaxLength, r.Plain && !isPlain:
		return "call_" + Digest(id, 24)
	}
	return id
}

// Digest returns n hex digits that depend only on s.
func Digest(s string, n int) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])[:n]
}

func legalRune(r rune) rune {
	if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
		return r
	}
	return '_'
}
