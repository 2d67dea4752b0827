package content_test

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"doorstep/internal/content"
)

func TestKeysParseBackFromTheirText(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "",
		" OFF ":                            "",
		" Header : X-Id , JSON: a.b ,ALL":  "header:X-Id,json:a.b,all",
		`json:[a,b],json:{a,b}`:            `json:[a,b],json:{a,b}`,
		`json:a.#(b=="),[").c, json:a\,b:`: `json:a.#(b=="),[").c,json:a\,b:`,
	} {
		key, err := content.ParseGroupKey(text)
		if err != nil || key.String() != want || key.IsZero() != (want == "") {
			t.Errorf("%q parsed as %q, %v; want %q", text, key, err, want)
		}
		if again, err := content.ParseGroupKey(want); err != nil || !reflect.DeepEqual(again, key) {
			t.Errorf("%q parsed back as %q, %v", want, again, err)
		}
	}
}

func TestBadKeysNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"id":               "is not header:NAME, json:PATH, form:NAME, query:NAME or all",
		"body":             "is not header:NAME, json:PATH, form:NAME, query:NAME or all",
		"json:":            "is not header:NAME",
		"json:a,,json:b":   "is not header:NAME",
		"header:X Id":      "not a header name",
		"json:[a,b":        "unmatched",
		"json:$.id":        "not a gjson path",
		"json:.id":         "not a gjson path",
		"json:items[0].id": "not a gjson path",
		"all,json:a":       "must come last",
	} {
		if _, err := content.ParseGroupKey(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
	if _, err := content.ParseDedupKey("all"); err == nil || !strings.Contains(err.Error(), "or body") {
		t.Errorf("one id for all messages: %v", err)
	}
}

func TestFind(t *testing.T) {
	long := strings.Repeat("x", 1025)
	body := `{"s":"é\"","big":12345678901234567891,"no":false,"null":null,"empty":"","o":{ "a": 1 },` +
		`"list":[{"id":7}],"crlf":"a\r\nb","long":"` + long + `","fits":"` + long[1:] + `"}`
	digest := func(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }
	for text, want := range map[string]string{
		"header:x-ID":    "h",
		"json:s":         `é"`,
		"json:big":       "12345678901234567891",
		"json:no":        "false",
		"json:o":         `{"a":1}`,
		"json:list.0.id": "7",
		"json:list.#":    "1",
		"json:list.#.id": "[7]",
		"json:[big,no]":  "[12345678901234567891,false]",
		"json:fits":      long[1:],
		"json:long":      digest(long),
		"json:crlf":      digest("a\r\nb"),
		"json:x,body":    digest("POST\n/\n" + body),
		"json:[x,y]":     "",
		"":               "",
		"form:s":         "",
		"header:Empty,header:None,json:null,json:empty,json:none,json:no,json:s": "false",
	} {
		key, err := content.ParseDedupKey(text)
		if err != nil {
			t.Fatal(err)
		}
		m := push("X-Id: h\r\nEmpty:\r\n", body)
		got := key.Find(open(m))
		clear(m.Header) // as the server does when it reuses them
		clear(m.Body)
		if got != want {
			t.Errorf("%q found %q; want %q", text, got, want)
		}
	}
}

func TestFindReadsFormsAndQueriesAndJoinsSources(t *testing.T) {
	const header = "Content-Type: application/x-www-form-urlencoded\r\nA: 1+2\r\nB: 3\r\nC: 1\r\nD: 2+3\r\n"
	find := func(text string) string {
		key, err := content.ParseDedupKey(text)
		if err != nil {
			t.Fatal(err)
		}
		m := push(header, "Message+Sid=SM%201&payload=%7B%22id%22%3A7%7D")
		m.Target = []byte("/hooks?event=a%26b&event=second")
		return key.Find(open(m))
	}
	for text, want := range map[string]string{
		"form:Message Sid":              "SM 1",
		"query:event":                   "a&b",
		"json:id":                       "7",
		"form:event":                    "",
		"header:B+query:none":           "",
		"header:B+query:none, header:C": "1",
	} {
		if got := find(text); got != want {
			t.Errorf("%q found %q; want %q", text, got, want)
		}
	}
	if first, second := find("header:A+header:B"), find("header:C+header:D"); first == "" || first == second {
		t.Errorf("different parts were joined into %q and %q", first, second)
	}
}

func TestTheSameValueFromAnotherChoiceIsAnotherKey(t *testing.T) {
	key, err := content.ParseDedupKey("json:order,json:refund,json:payout")
	seen := map[string]bool{}
	for _, body := range []string{`{"order":7}`, `{"refund":7}`, `{"payout":7}`, `{"refund":7,"a":1}`} {
		seen[key.FindDistinct(open(push("", body)))] = true
	}
	if err != nil || len(seen) != 3 || seen[""] {
		t.Errorf("the keys are %v, %v", seen, err)
	}
}
