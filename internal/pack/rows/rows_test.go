package rows

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// inputsOf returns the input of each row, on one line, or the error.
func inputsOf(name, text, template string, o Options) string {
	inputs, err := NewInputs(template)
	if err != nil {
		return err.Error()
	}
	o.Columns = inputs.Columns()
	var all []string
	_, err = Read(name, strings.NewReader(text), o, func(row Row) error {
		input, err := inputs.Of(row)
		all = append(all, Text(input))
		return err
	})
	if err != nil {
		return err.Error()
	}
	return strings.Join(all, " | ")
}

func TestATableReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "zip,note\n007,\"a, b; c\"\n1.50,é\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("zip\tnote\r\n007\ta, b; c\r\n1.50\té\r\n")
	for name, text := range map[string]string{
		"clean":          clean,
		"BOM and CRLF":   "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"lone CRs":       strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":         utf16,
		"semicolons":     "zip;note\n007;\"a, b; c\"\n1.50;é",
		"stated":         "sep=;\nzip;note\n007;\"a, b; c\"\n1.50;é\n",
		"title":          "The \"big\" list\n\n" + clean,
		"padded title":   "Orders,\nMarch,\n" + clean,
		"empty rows":     "\n,\nzip,note\n,\n007,\"a, b; c\"\n\n1.50,é\n , \n",
		"empty columns":  ",zip,note,,\n,007,\"a, b; c\",,\n,1.50,é,,\n",
		"spaced cells":   "zip, note\n007, \"a, b; c\"\n1.50, é\n",
		"spaced headers": " zip , note\n007,\"a, b; c\"\n1.50,é\n",
	} {
		if got, want := inputsOf("f.csv", text, "", Options{}), `{"zip":"007","note":"a, b; c"} | {"zip":"1.50","note":"é"}`; got != want {
			t.Errorf("%s: got %s", name, got)
		}
		if got := inputsOf("f.csv", text, "{{ ZIP }}: {{note}}", Options{}); got != "007: a, b; c | 1.50: é" {
			t.Errorf("%s, with a template: got %s", name, got)
		}
	}
}

func TestWhatIsReadAndWhatIsRefused(t *testing.T) {
	for _, c := range []struct {
		name, text, template string
		Options
		want string
	}{
		{name: "f.csv", text: "Input\nHi, there\nYo; you\n", want: "Hi, there | Yo; you"},
		{name: "f.csv", text: "Sales, March\nid,input\n1,\"two\nlines\"\n", want: "two\nlines"},
		{name: "f.csv", text: "question\nHi, there\nYo, you\n", want: "f.csv:2:1: this may be the header, or a row"},
		{name: "f.csv", text: "question\nHi, there\n", Options: Options{Header: 1}, want: `{"question":"Hi, there"}`},
		{name: "f.csv", text: "Sales, March\n\na,b\nx,y\n", want: "f.csv:1:1: this may be the header, or a title"},
		{name: "f.csv", text: "Sales, March\n\na,b\nx,y\n", Options: Options{Header: 3}, want: `{"a":"x","b":"y"}`},
		{name: "f.csv", text: "a,b\nx,y,z\nu,v\nw,t\n", want: "f.csv:3:1: this may be the header, or a row"},
		{name: "f.csv", text: "1,Hello\n2,Bye\n", want: "f.csv:1:1: this line has a number"},
		{name: "f.csv", text: "name,kind\na,button\nb,input\nc,label\n", want: "f.csv:3:1: this may be the header, or a row under line 1"},
		{name: "f.csv", text: "name,kind\nb,input\n", Options: Options{Header: 1}, want: `{"name":"b","kind":"input"}`},
		{name: "f.csv", text: "kind,input\ninput,a\nlabel,b\n", want: "a | b"},
		{name: "f.csv", text: "Made by,Ann\n\nid,input\n1,a\n", want: "a"},
		{name: "f.csv", text: "Input\nid;input\n1;a\n", want: "f.csv:1:1: this may be the header, or a title above line 2"},
		{name: "f.csv", text: "Input,tickets\n\nid,input\n1,a\n", want: "f.csv:1:1: this may be the header, or a title above line 3"},
		{name: "f.csv", text: "Product,\nproduct,n\na,1\n", template: "{{ product }}", want: "f.csv:1:1: this may be the header, or a title"},
		{name: "f.txt", text: "Where is my parcel?\nI want a refund.\n", want: "f.txt:1:1: this may be the header, or the first of a list"},
		{name: "f.txt", text: "ann@example.com\nbob@example.com\n", want: "f.txt:1:1: this may be the header, or the first of a list"},
		{name: "f.txt", text: "Hi, where is it?\nA refund, please.\n", want: "f.txt:1:1: this may be the header, or the first of a list"},
		{name: "f.csv", text: "Frage_zur_Größe\nWie groß?\n", want: `{"Frage_zur_Größe":"Wie groß?"}`},
		{name: "f.csv", text: "Who,Did you like it?\nAnn,Yes.\n", want: `{"Who":"Ann","Did you like it?":"Yes."}`},
		{name: "f.csv", text: "q,n\n\"a \"\"b\"\"\",1.50\n", template: `{"q": "\"{{ q }}", "n": {{ n }}}`, want: `{"q":"\"a \"b\"","n":1.50}`},
		{name: "f.csv", text: "q,n\na,\"1, \"\"x\"\": 2\"\n", template: `{"n": {{ n }}}`, want: `f.csv:2:1: --input has {{ n }} outside quotes`},
		{name: "f.csv", text: "a,b;c\nx,y;z\n", want: "f.csv:1:1: the cells may be separated by ',' or by ';'"},
		{name: "f.csv", text: "a,b;c\nx,y;z\n", Options: Options{Separator: ';'}, want: `{"a,b":"x,y","c":"z"}`},
		{name: "f.csv", text: "Title\nid,input\n1,Hi, there\n", want: "f.csv:3:1: the row has 3 cells"},
		{name: "f.csv", text: "input,id\nHi,1\nTotal\n", want: "f.csv:3:1: the row ends after 1 of the 2"},
		{name: "f.csv", text: "input,id\nHi,1\ninput,id\n", want: "f.csv:3:1: this is the header again"},
		{name: "f.csv", text: "input,id\n\"Hi,1\nYo,2\n", want: "f.csv:2:1: a quote is out of place"},
		{name: "f.csv", text: "input,id\n,1\n", want: "f.csv:2:1: the input is empty"},
		{name: "f.csv", text: "input,Input\na,b\n", want: "f.csv:1:1: two columns are named"},
		{name: "f.csv", text: "input\nok\ncaf\xe9\n", want: "f.csv:3:1: this line is not valid UTF-8"},
		{name: "f.csv", text: "input\n", want: "f.csv: the file has no rows"},
		{name: "f.xlsx", text: "PK\x03\x04", want: "f.xlsx: this is not a text file"},
		{name: "f.csv", text: "q,n\nHi,x\n", template: "{{ q }} {{ m }}", want: `f.csv:2:1: --input names "m"`},
		{name: "f.csv", text: "q\nHi\n", template: "Hello", want: "it names no column"},
		{name: "f.csv", text: "q\n\"\"\", \"\"x\"\": {{q}}\"\n", template: `{"a": "{{ q }}"}`, want: `{"a":"\", \"x\": {{q}}"}`},
		{name: "f.jsonl", text: "\uFEFF{\"input\": \"a\"}\r\n\r\n\"b\"\n{\"input\": {\"n\": 1.50}}", want: `a | b | {"n":1.50}`},
		{name: "-", text: `{"id": 12345678901234567890123}`, want: `{"id":12345678901234567890123}`},
		{name: "f.jsonl", text: `{"a": {"b": 7}}`, template: "{{ a.b }}!", want: "7!"},
		{name: "f.jsonl", text: "{\"input\": \"a\"}\n{\"imput\": \"b\"}", want: "f.jsonl:2:1: of this row and that on line 1"},
		{name: "f.jsonl", text: "{\"input\": \"a\"}\n{\n", want: "f.jsonl:2:1: this is not valid JSON"},
		{name: "f.json", text: `[{"input": "a"}]`, want: "f.json:1:1: this is a JSON array"},
		{name: "f.csv", text: "a,b,c\nx,y,1\nTotal,,1\n", want: "f.csv:3:1: this looks like a total"},
		{name: "f.csv", text: "a,b\nTotal,1\n", Options: Options{Header: 1}, want: `{"a":"Total","b":"1"}`},
		{name: "f.csv", text: "a,b\n,kg\nx,1\ny,2\n", want: "f.csv:2:1: this looks like the units"},
		{name: "f.csv", text: "Who,,What\na,b,c\nx,y,z\n", want: "f.csv:1:1: this may be the header, or a line of groups"},
	} {
		got := inputsOf(c.name, c.text, c.template, c.Options)
		if strings.HasPrefix(c.want, c.name+":") || c.template == "Hello" { // only the start of a refusal is given
			got = got[:min(len(got), len(c.want))]
		}
		if got != c.want {
			t.Errorf("%q: got %q, want %q", c.text, got, c.want)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestARowPastTheLimitIsRefused(t *testing.T) {
	for name, start := range map[string]string{"f.csv": "input\nok\n\"", "f.jsonl": `{"input": "`} {
		file := io.MultiReader(strings.NewReader(start), endless('x'))
		_, err := Read(name, file, Options{Columns: []string{"input"}}, func(Row) error { return nil })
		if !strings.Contains(fmt.Sprint(err), "longer than the limit") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestACellNeverBecomesAFormula(t *testing.T) {
	var out strings.Builder
	w, _ := NewTableWriter(&out, ',')
	if err := w.Write("=1+1", " \t@SUM(A1)", "+1", "-1+A1", "\u200b=A1", "-2.5", "a=b"); err != nil {
		t.Fatal(err)
	}
	if want := "\uFEFF'=1+1,' \t@SUM(A1),'+1,'-1+A1,'\u200b=A1,-2.5,a=b\n"; out.String() != want {
		t.Errorf("got %q", &out)
	}
}
