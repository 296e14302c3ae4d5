package redact

import (
	"bytes"
	"slices"
	"strings"
)

// ordinaryWords are default passwords and placeholder keys that also have other uses. To hide one
// everywhere would hide it in sql.Open("postgres", …), and give it away by the gap that it leaves.
// Only a listed word counts, because a random password can look like a word too.
var ordinaryWords = strings.Fields(`
	postgres postgresql pgvector timescale cockroach clickhouse cassandra couchbase influxdb
	elasticsearch opensearch meilisearch rabbitmq activemq keycloak wordpress nextcloud superset
	metabase supabase localstack minioadmin lm-studio lmstudio llamacpp
	password passphrase changeme changeit placeholder anything whatever required not-needed
	database username administrator superuser operator readonly anonymous internal insecure disabled
	localhost development developer production application integration
`)

func isOrdinaryWord(secret string) bool {
	return slices.Contains(ordinaryWords, strings.ToLower(secret))
}

// maxContext is how far back from a word its name is looked for.
const maxContext = 80

// standsAsPassword reports whether text[start:end] is a whole word in a credential's place, as in
// user:WORD@host, DB_PASSWORD=WORD, "password": "WORD", --password WORD and Bearer WORD.
func standsAsPassword(text []byte, start, end int) bool {
	before, after := text[max(0, start-maxContext):start], text[end:]
	switch {
	case len(after) > 0 && after[0] == '@':
		return bytes.HasSuffix(before, []byte(":"))
	case len(after) > 0 && (isNamePart(after[0]) || after[0] == ':'):
		return false
	case IsCredentialName(string(text[start:end])): // password=password is code
		return false
	}
	const padding = " \t\"'\\"
	name := bytes.TrimRight(before, padding)
	isPadded := len(name) < len(before)
	isAssigned := bytes.HasSuffix(name, []byte("=")) || bytes.HasSuffix(name, []byte(":"))
	if isAssigned {
		name = bytes.TrimRight(name[:len(name)-1], padding)
	}
	begin := len(name)
	for begin > 0 && isNamePart(name[begin-1]) {
		begin--
	}
	switch name := string(name[begin:]); {
	case strings.EqualFold(name, "key"): // of a map, far more often than not
		return false
	case isAssigned:
		return IsCredentialName(name)
	default:
		return isPadded && (name == "Bearer" || strings.HasPrefix(name, "--") && IsCredentialName(name))
	}
}

func isNamePart(c byte) bool { return isAlphanumeric(c) || c == '_' || c == '-' }
