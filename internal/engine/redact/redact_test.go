package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"sync"
	"testing"
)

const secret = `sk-"é<a/b>\ 12345`

func TestEverySpellingIsHidden(t *testing.T) {
	r := New(secret)
	for _, spelled := range []string{
		secret,
		`sk-\"é<a/b>\\ 12345`,
		`sk-\"é\u003ca/b\u003e\\ 12345`,
		`sk-\"\u00e9<a\/b>\\ 12345`,
		`sk-\\\"é<a/b>\\\\ 12345`,
		url.QueryEscape(secret),
		`sk-%22%c3%a9%3ca%2fb%3e%5c%2012345`,
		`sk-%22%C3%A9%3Ca/b%3E%5C%2012345`,                 // Python's quote()
		`sk-\u0022\u00E9\u003Ca/b\u003E\\ 12345`,           // .NET's JSON
		`sk-%2522%25C3%25A9%253Ca%252Fb%253E%255C%2B12345`, // a URL within a URL
		`sk-%22%C3%A9%3Ca\/b%3E%5C\u002B12345`,             // a URL within JSON
		`sk-&quot;&#233;&lt;a&#x2F;b\u0026gt;\ 12345`,      // HTML, partly within JSON
		`\u0073%6b-"\xc3\xa9<a/b>\\ 1234\u0035`,
	} {
		for pad := range 3 {
			lead := strings.Repeat(".", pad)
			if got := r.String(lead + spelled); got != lead+Marker {
				t.Errorf("String(%q) = %q", lead+spelled, got)
			}
		}
		data, _ := json.Marshal([]string{spelled})
		if got, _ := r.JSON(data); string(got) != `["[redacted]"]` {
			t.Errorf("JSON(%s) = %s", data, got)
		}
	}
}

func TestBase64StillDecodesWithoutTheSecret(t *testing.T) {
	r := New("hunter22")
	for _, lead := range []string{"", "u", "u:", "me:"} {
		data, _ := json.Marshal([]byte(lead + "hunter22 and the rest"))
		out, changed := r.JSON(data)
		var got []byte
		if err := json.Unmarshal(out, &got); err != nil || !changed || bytes.Contains(got, []byte("unter")) || !bytes.HasSuffix(got, []byte("the rest")) {
			t.Errorf("after %q: %q, %v", lead, got, err)
		}
	}
	if text := base64.RawURLEncoding.EncodeToString([]byte("~~~???>>>")); New("~~~???>>>").String(text) == text {
		t.Error("the URL alphabet is not found")
	}
}

func TestWrappedBase64IsHiddenAndKeepsItsLines(t *testing.T) {
	const secret = "sk-~~~???>>>-0123456789"
	r := New(secret)
	for lead := range 60 {
		encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat(".", lead) + secret + strings.Repeat(".", 60)))
		for _, lineBreak := range []string{"\n", "\r\n", "\n    ", `\r\n`, " ", "%0A"} {
			wrap := func(text string) string { return text[:64] + lineBreak + text[64:] }
			if got, want := r.String(wrap(encoded)), wrap(r.String(encoded)); got != want || got == wrap(encoded) {
				t.Fatalf("got %q, want %q", got, want)
			}
			if !HasMarker([]byte(r.String(wrap(encoded)))) {
				t.Fatalf("no marker in %q", r.String(wrap(encoded)))
			}
		}
		if got := r.String(url.QueryEscape(encoded)); got != url.QueryEscape(r.String(encoded)) {
			t.Fatalf("in a URL: %q", got)
		}
	}
}

func TestASecretOfSeveralLinesIsHiddenHoweverTheyAreLaidOut(t *testing.T) {
	r := New("BEGIN\nabc😀\nEND", "12345678")
	for _, text := range []string{"BEGIN\r\n  abc😀\r\n  END", `BEGIN\nabc\ud83d\uDE00\nEND`, `BEGIN\\nabc\\ud83d\\ude00\\nEND`} {
		if got := r.String(text); got != Marker {
			t.Errorf("%q: got %q", text, got)
		}
	}
	if text := "1\n2\n3\n4\n5\n6\n7\n8"; r.String(text) != text {
		t.Error("a list was taken for a secret")
	}
}

func TestAnOrdinaryWordIsHiddenOnlyAsAPassword(t *testing.T) {
	r := New("postgres", "password")
	for _, want := range []string{
		`sql.Open("postgres", "postgres://postgres:[redacted]@db/postgres")`,
		`POSTGRES_USER=postgres POSTGRES_PASSWORD=[redacted] PGPASSWORD='[redacted]'`,
		`{"image": "postgres:17", "key": "postgres", "password": "[redacted]"}`,
		`psql --user postgres --password [redacted]; the password for postgres; token: postgresql`,
		`connect(password=password)`,
	} {
		text := strings.ReplaceAll(want, Marker, "postgres")
		if got := r.String(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if got, _ := r.JSON(quote([]byte(text))); !bytes.Equal(got, quote([]byte(want))) {
			t.Errorf("in a JSON string: got %s, want %s", got, want)
		}
		if got, _ := r.JSON([]byte(text)); json.Valid(got) && string(got) != want {
			t.Errorf("as JSON: got %s, want %s", got, want)
		}
	}
}

func TestAMarkerIsFoundInAnySpelling(t *testing.T) {
	for text, want := range map[string]bool{
		`{"a": "key=[redacted]"}`: true, `"\u005bredacted]"`: true, `?key=%5Bredacted%5D`: true,
		base64.StdEncoding.EncodeToString([]byte("me:[redacted]")): true,
		`redacted [x] XXXX`: false, `mktemp a.XXXXXXXXXX, card XXXXXXXXXXXX4242`: false,
	} {
		if HasMarker([]byte(text)) != want {
			t.Errorf("HasMarker(%s) = %v", text, !want)
		}
	}
}

func TestJSONKeepsKeysAndShape(t *testing.T) {
	r := New("arguments", "12345678", "nnnnnnnn")
	in := `{"arguments" : "my \u0061rguments", "n": 12345678, "line": "\nnnnnnnn", "list": ["\\", "12345678"]}`
	want := `{"arguments" : "my [redacted]", "n": 12345678, "line": "\nnnnnnnn", "list": ["\\", "[redacted]"]}`
	if got, changed := r.JSON([]byte(in)); string(got) != want || !changed {
		t.Errorf("got %s", got)
	}
}

func TestJSONHidesATokenThatIsAKey(t *testing.T) {
	if got, _ := New("sk-0123456789").JSON([]byte(`{"quota":{"sk-0123456789":3}}`)); string(got) != `{"quota":{"[redacted]":3}}` {
		t.Errorf("got %s", got)
	}
}

func TestCleanJSONCostsNoAllocation(t *testing.T) {
	r, data := New("sk-0123456789"), []byte(`{"text":"nothing\nhere"}`)
	if n := testing.AllocsPerRun(10, func() { r.JSON(data) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestOverlappingSecretsLeaveNoPart(t *testing.T) {
	if got := New("abcdefgh", "efghijklm").String("<abcdefghijklm>"); got != "<"+Marker+">" {
		t.Errorf("got %q", got)
	}
}

func TestNilAndShortSecretsHideNothing(t *testing.T) {
	for _, r := range []*Redactor{nil, New(), New("seven77", "ééééééé")} {
		r.Add("short")
		const text = `"seven77 ééééééé short"`
		var b bytes.Buffer
		fmt.Fprint(r.Writer(&b), text)
		s := stream{r: r}
		if _, changed := r.JSON([]byte(text)); changed || r.String(text) != text || b.String() != text || s.write(text)+s.flush() != text {
			t.Errorf("%v changed the text", r)
		}
	}
}

func TestWriterCountsWhatItWasGiven(t *testing.T) {
	var b bytes.Buffer
	if n, err := New(secret).Writer(&b).Write([]byte(secret)); n != len(secret) || err != nil || b.String() != Marker {
		t.Errorf("got %d, %v, %q", n, err, &b)
	}
}

func TestStreamMatchesTheWholeTextHoweverItIsCut(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	r := New("abababab", "abababc1", "c1c1xyzzy", "postgres")
	parts := []string{
		"ab", "abababab", "c1", "xyzzy", " ", "YWJhYmFiYWI", "YWJhY\r\n", "mFiYWI", "%61b", `a\u0062`, "&#97;b",
		"ababab", `\`, "%", "&", "postgres", "token=", ":", "@",
	}
	for range 5000 {
		var text, got string
		for range rng.IntN(12) {
			text += parts[rng.IntN(len(parts))]
		}
		s := stream{r: r}
		for rest := text; rest != ""; {
			n := min(1+rng.IntN(6), len(rest))
			got, rest = got+s.write(rest[:n]), rest[n:]
		}
		if got += s.flush(); got != r.String(text) {
			t.Fatalf("%q: got %q, want %q", text, got, r.String(text))
		}
	}
	if got := (&stream{r: r}).write("hello, "); got != "hello, " {
		t.Errorf("harmless text was held back: %q", got)
	}
}

func TestAddIsSafeBesideUse(t *testing.T) {
	r := New()
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			secret := fmt.Sprint("secret-number-", i)
			if r.Add(secret); r.String(secret) != Marker {
				t.Errorf("%s is not hidden", secret)
			}
		})
	}
	wg.Wait()
}

func TestCredentialNames(t *testing.T) {
	for want, names := range map[bool]string{
		true:  "api_key apiKey X-Api-Key ORDERS_KEY GITHUB_TOKEN Authorization PGPASSWORD MYSQL_PWD AWS_SECRET_ACCESS_KEY --token Cookie GH_PAT API_KEY_2 API_KEY_PROD client_secret",
		false: "max_tokens max_tokens_field tokens PWD OLDPWD PATH SSH_AUTH_SOCK KEY_FILE TOKEN_URL GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM keyboard PUBLIC_KEY client_id --api-key-env",
	} {
		for name := range strings.FieldsSeq(names) {
			if IsCredentialName(name) != want {
				t.Errorf("IsCredentialName(%q) = %v", name, !want)
			}
		}
	}
}

func BenchmarkCleanJSON(b *testing.B) {
	r := New()
	for i := range 20 {
		r.Add(fmt.Sprintf("sk-%x", rand.New(rand.NewPCG(uint64(i), 0)).Uint64()))
	}
	data, _ := json.Marshal(map[string]string{"text": strings.Repeat("Order 17 was shipped on Monday.\n", 32)})
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		r.JSON(data)
	}
}
