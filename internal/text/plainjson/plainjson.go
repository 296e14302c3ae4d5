// Package plainjson writes JSON that people and models read as it is.
package plainjson

import (
	"bytes"
	"encoding/json"
)

// Marshal is [json.Marshal], but leaves <, > and & unescaped.
func Marshal(v any) ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	return buf.Bytes()[:buf.Len()-1], nil // without the encoder's line break
}

// Of is Marshal for a value that is made of JSON's own types, which cannot fail.
func Of(v any) json.RawMessage {
	data, _ := Marshal(v)
	return data
}
