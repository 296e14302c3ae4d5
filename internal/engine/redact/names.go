package redact

import (
	"slices"
	"strings"
	"unicode"
)

// IsCredentialName reports whether a key, header, flag or variable is named like one that
// holds a credential: "X-Api-Key" and "GITHUB_TOKEN" are, "max_tokens" and "KEY_FILE" are not.
func IsCredentialName(name string) bool {
	words := words(name)
	if len(words) == 0 || describesCredential(words[len(words)-1]) {
		return false
	}
	if slices.Contains(words, "public") || slices.Contains(words, "max") {
		return false
	}
	for i, word := range words {
		switch word {
		case "secret", "token", "password", "passwd", "passphrase", "credential", "credentials", "authorization":
			return true
		case "key", "keys", "pass", "pat", "auth", "cookie", "bearer", "jwt", "sig", "signature":
			if i == len(words)-1 || word == "key" && i > 0 && isKeyKind(words[i-1]) {
				return true
			}
		case "pwd":
			if i > 0 { // alone, it is the working directory
				return true
			}
		}
		for _, suffix := range []string{"apikey", "accesskey", "secretkey", "privatekey", "token", "secret", "password"} {
			if strings.HasSuffix(word, suffix) {
				return true
			}
		}
	}
	return false
}

func isKeyKind(word string) bool {
	return word == "api" || word == "access" || word == "private"
}

// describesCredential reports whether a last word makes a name one about a credential.
func describesCredential(word string) bool {
	switch word {
	case "file", "path", "dir", "url", "uri", "endpoint", "host", "id", "name", "env", "var",
		"type", "field", "method", "mode", "store", "limit", "count", "budget", "ttl", "expiry", "enabled":
		return true
	}
	return false
}

// words splits a name at punctuation, digits and camel-case humps, in lower case.
func words(name string) []string {
	var b strings.Builder
	var previous rune
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			b.WriteByte(' ')
		}
		b.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(b.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}
