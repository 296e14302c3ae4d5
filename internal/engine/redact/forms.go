package redact

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// form is one way in which a secret may be spelled.
type form struct {
	text   string
	base64 bool
}

func formsOf(secret string) []form {
	var forms []form
	add := func(f form) {
		if !slices.Contains(forms, f) {
			forms = append(forms, f)
		}
	}
	add(form{text: secret})
	for _, once := range jsonSpellings(secret) {
		add(form{text: once})
		for _, twice := range jsonSpellings(once) {
			add(form{text: twice})
		}
	}
	query := url.QueryEscape(secret)
	for _, text := range []string{query, strings.ReplaceAll(query, "+", "%20"), url.PathEscape(secret), url.User(secret).String()} {
		add(form{text: text})
		add(form{text: lowerPercents(text)})
	}
	// In a longer base64 text the secret starts at one of three places in a group. Only
	// the characters that depend on nothing around it are certain.
	for lead := range 3 {
		data := append(make([]byte, lead), secret...)
		from, to := (lead*8+5)/6, len(data)*8/6
		add(form{base64.StdEncoding.EncodeToString(data)[from:to], true})
		add(form{base64.URLEncoding.EncodeToString(data)[from:to], true})
	}
	return forms
}

// jsonSpellings escapes s as JavaScript, Go, Python and PHP do.
func jsonSpellings(s string) []string {
	html, _ := json.Marshal(s) // a string always encodes
	ascii := escapeASCII(s)
	return []string{escape(s), string(html[1 : len(html)-1]), ascii, strings.ReplaceAll(ascii, "/", `\/`)}
}

// escape returns s as it stands between the quotes of a JSON string.
func escape(s string) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // a string always encodes
	return b.String()[1 : b.Len()-len("\"\n")]
}

func escapeASCII(s string) string {
	var b strings.Builder
	for _, unit := range utf16.Encode([]rune(escape(s))) {
		if unit < utf8.RuneSelf {
			b.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

func lowerPercents(escaped string) string {
	parts := strings.Split(escaped, "%")
	for i, part := range parts[1:] {
		parts[i+1] = strings.ToLower(part[:2]) + part[2:]
	}
	return strings.Join(parts, "%")
}
