package strictyaml

import (
	"strings"
)

// maxValues bounds a file before it is parsed, because the YAML library builds the whole
// tree first, at some 200 bytes for a value that may be two bytes long.
// Its own limits cover only nesting and aliases.
const maxValues = 250_000

// countValues estimates a text's values: one for each line and each comma, leaving out
// what is quoted or in a block of text.
func countValues(text string) (values int) {
	blockIndent := -1 // of the line that opened the block of text being skipped
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " "))
		if content == "" || blockIndent >= 0 && indent > blockIndent {
			continue
		}
		blockIndent = -1
		header := strings.TrimRight(content, "+-123456789")
		if strings.HasSuffix(header, " |") || strings.HasSuffix(header, " >") {
			blockIndent = indent
		}
		values += 1 + flowCommas(content)
	}
	return values
}

func flowCommas(line string) (commas int) {
	var quote byte
	inFlow := strings.HasSuffix(line, ",") // it began on an earlier line
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case quote == '"' && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case (c == '"' || c == '\'') && (i == 0 || strings.IndexByte(" [{,:'", line[i-1]) >= 0):
			quote = c
		case c == '[' || c == '{':
			inFlow = true
		case c == ',' && inFlow:
			commas++
		}
	}
	return commas
}
