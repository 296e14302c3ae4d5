package contract

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxDepth  = 128  // of a schema or a value
	maxDigits = 1000 // of a number, and the size of its exponent: numbers are compared exactly
)

// decode reads one JSON value, with numbers as json.Number. It refuses a key that is given twice,
// because readers disagree on which one counts.
func decode(data []byte) (any, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("not JSON: it is empty")
	}
	if !json.Valid(data) {
		return nil, fmt.Errorf("not JSON: %w", json.Unmarshal(data, new(json.RawMessage)))
	}
	return decodeValue(gjson.ParseBytes(data), 0)
}

func decodeValue(value gjson.Result, depth int) (any, error) {
	switch {
	case depth > maxDepth:
		return nil, fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
	case value.IsObject():
		object := map[string]any{}
		for key, member := range value.ForEach {
			if _, twice := object[key.Str]; twice {
				return nil, fmt.Errorf("the key %s is given twice; give it once", show(key.Str))
			}
			decoded, err := decodeValue(member, depth+1)
			if err != nil {
				return nil, err
			}
			object[key.Str] = decoded
		}
		return object, nil
	case value.IsArray():
		array := []any{}
		for _, item := range value.ForEach {
			decoded, err := decodeValue(item, depth+1)
			if err != nil {
				return nil, err
			}
			array = append(array, decoded)
		}
		return array, nil
	case value.Type == gjson.Number:
		return json.Number(value.Raw), checkDigits(value.Raw)
	}
	return value.Value(), nil
}

func checkDigits(number string) error {
	exponent := 0
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(number[i+1:]) // out of range, it is the nearest int
	}
	if len(number) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return fmt.Errorf("the number %s passes the limit of %d digits", show(json.Number(number)), maxDigits)
	}
	return nil
}
