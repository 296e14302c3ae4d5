package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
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

// CallID returns id if it is short and holds only letters, digits, _ and -, and else a stable stand-in.
func CallID(id string) string {
	if id != "" && len(id) <= maxNameLength && strings.Map(legalRune, id) == id {
		return id
	}
	return "call_" + Digest(id, 24)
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
