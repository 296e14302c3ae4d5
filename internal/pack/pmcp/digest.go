package pmcp

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/troupe/troupe/internal/pack/strictyaml"
)

// digestOf is PMCP's: the SHA-256 of an agent package's known fields, in OLPC canonical JSON.
func digestOf(file *node) string {
	none := strictyaml.NewList(file.Position)
	known := strictyaml.NewMap(file.Position).Set("connectors", none).Set("budget_defaults", none)
	keys, _ := strictyaml.Keys(reflect.TypeFor[agentPackage]())
	for _, key := range keys {
		if value := file.Get(key); !value.Absent() {
			known.Set(key, value)
		}
	}
	var b bytes.Buffer
	writeCanonical(&b, known)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(b.Bytes()))
}

func writeCanonical(b *bytes.Buffer, n *node) {
	switch {
	case n.Kind == strictyaml.List:
		b.WriteByte('[')
		for i, item := range n.Items {
			if i > 0 {
				b.WriteByte(',')
			}
			writeCanonical(b, item)
		}
		b.WriteByte(']')
	case n.Kind == strictyaml.Map:
		b.WriteByte('{')
		byKey := func(f, g strictyaml.Field) int { return cmp.Compare(f.Key, g.Key) }
		for i, f := range slices.SortedFunc(slices.Values(n.Fields), byKey) {
			if i > 0 {
				b.WriteByte(',')
			}
			b.WriteString(canonicalString(f.Key) + ":")
			writeCanonical(b, f.Value)
		}
		b.WriteByte('}')
	case n.Kind == strictyaml.Scalar && !n.Plain:
		b.WriteString(canonicalString(n.Text))
	default:
		b.Write(n.JSON())
	}
}

// canonicalString escapes only the backslash and the quote.
func canonicalString(s string) string {
	s = strings.ReplaceAll(norm.NFC.String(s), `\`, `\\`)
	return `"` + strings.ReplaceAll(s, `"`, `\"`) + `"`
}
