package content_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"doorstep/internal/content"
	"doorstep/internal/message"
)

func contentOf(header, body string) *content.Content {
	return open(push(header, body))
}

func envelopeOf(kind, payload, attributes string) string {
	return fmt.Sprintf(`{"Type":%q,"TopicArn":"t","Message":%q,"MessageAttributes":%s}`, kind, payload, attributes)
}

func parse(t testing.TB, policy string, scope content.Scope) *content.Filter {
	t.Helper()
	p, err := content.ParseFilter(policy, scope)
	if err != nil {
		t.Fatalf("%s: %v", policy, err)
	}
	return p
}

// An example is a policy, or a part of one, and the inputs that it passes and stops.
type example struct {
	policy     string
	pass, stop []string
}

func (e example) check(t *testing.T, p *content.Filter, read func(input string) *content.Content) {
	t.Helper()
	for want, inputs := range map[bool][]string{true: e.pass, false: e.stop} {
		for _, input := range inputs {
			if got, _ := p.Match(read(input)); got != want {
				t.Errorf("%s on %.80s: %t", e.policy, input, got)
			}
		}
	}
}

func TestOperators(t *testing.T) {
	split := strings.Fields
	for _, e := range []example{
		{`"a", "b"`, split(`"a" "b" "\u0061" ["x","b"] [[],[["a"]]]`), split(`"A" "ab" [] ["x"] {"k":"a"} null`)},
		{`"5", "true", ""`, split(`"5" "true" ""`), split(`5 true null`)},
		{`301.5, 5`, split(`301.5 3.015e2 5.0 [1,5]`), split(`"5" 301`)},
		{`9007199254740993`, split(`9007199254740993`), split(`9007199254740992`)},
		{`false, null`, split(`false null [true,null] [false]`), split(`true 0 "" "null" []`)},
		{`{"prefix": "1a"}`, split(`"1a" "1ab"`), split(`"1A" "x1a" 1`)},
		{`{"suffix": "1"}`, split(`"a1"`), split(`"1a" 1`)},
		{`{"equals-ignore-case": "Été"}`, split(`"éTÉ"`), split(`"ete" "étés"`)},
		{`{"wildcard": "a*b*ba"}`, split(`"abba" "a/b/ba"`), split(`"aba" "abbax"`)},
		{`{"wildcard": "\\**\\\\"}`, split(`"*x\\"`), split(`"ax\\" "*x"`)},
		{`{"cidr": "10.0.0.0/24"}`, split(`"10.0.0.255" "::ffff:10.0.0.1"`), split(`"10.0.1.0" "x" 10`)},
		{`{"cidr": "2001:db8::/32"}`, split(`"2001:db8::1"`), split(`"2001:db9::1" "10.0.0.1"`)},
		{`{"numeric": ["=", 2]}`, split(`2 2.0`), split(`2.00001 "2"`)},
		{`{"numeric": [">", 0, "<=", 150]}`, split(`0.00001 150 [-1,3]`), split(`0 150.00001 [-1,151] null`)},
		{`{"numeric": [">=", -1, "<", 0]}`, split(`-1 -0.5`), split(`0 -2`)},
		{`{"anything-but": "a"}`, split(`"b" 1 ["a","b"]`), split(`"a" ["a"] [] {}`)},
		{`{"anything-but": [100, 500]}`, split(`101 [100,50]`), split(`100 5e2 [100,500]`)},
		{`{"anything-but": {"prefix": "a"}}`, split(`"ba"`), split(`"ab"`)},
		{`{"anything-but": {"suffix": ["a", "b"]}}`, split(`"ac"`), split(`"ca" "cb"`)},
		{`{"anything-but": {"wildcard": "*b*"}}`, split(`"ac"`), split(`"abc"`)},
		{`{"anything-but": {"equals-ignore-case": "a"}}`, split(`"b"`), split(`"A"`)},
		{`{"exists": true}`, split(`"a" 0 false [1]`), split(`null "" [] {"a":1}`)},
		{`{"exists": false}, "a"`, split(`[] {"a":1} "a"`), split(`"b" 0 null`)},
	} {
		e.check(t, parse(t, `{"k": [`+e.policy+`]}`, content.Body), func(value string) *content.Content {
			return contentOf("", `{"kk": "a", "k": `+value+`}`)
		})
	}
}

func TestBodyScope(t *testing.T) {
	split := strings.Fields
	deep := `{"a":` + strings.Repeat("[", 9000) + `{"b":1}` + strings.Repeat("]", 9000) + `}`
	for _, e := range []example{
		{`{}`, split(`text {}`), nil},
		{`{"a": [1], "b": [2]}`, split(`{"b":2,"c":3,"a":1}`), split(`{"a":1} [{"a":1,"b":2}] {"a":1,"b":2 text`)},
		{`{"a": [{"anything-but": 1}]}`, nil, split(`{"b":2}`)},
		{`{"a": {"b": [1]}}`, append(split(`{"a":{"b":1}} {"a":[3,{"b":2},{"b":[1]}]} {"a.b":1}`), deep), split(`{"a":1} {"b":1}`)},
		{`{"a.b": [1]}`, split(`{"a":{"b":1}} {"a.b":1}`), split(`{"a":1} {"ab":1}`)},
		{`{"*": [1], "@this": [1]}`, split(`{"*":1,"@this":1}`), split(`{"a":1,"@this":1}`)},
		{`{"a": {"b": [1], "c": [2]}}`, split(`{"a":[{"b":1},{"b":1,"c":2}]}`), split(`{"a":[{"b":1},{"c":2}]}`)},
		{`{"a": {"b": [{"exists": false}]}}`, split(`{} {"a":1} {"a":{"c":1}} {"b":1}`), split(`{"a":{"b":1}} text`)},
		{
			`{"s": [1], "$or": [{"a": [1]}, {"b": {"$or": [{"c": [1]}, {"d": [1]}]}}]}`,
			split(`{"s":1,"a":1} {"s":1,"b":{"d":1}}`), split(`{"a":1} {"s":1} {"s":1,"d":1}`),
		},
	} {
		p := parse(t, e.policy, content.Body)
		e.check(t, p, func(body string) *content.Content { return contentOf("", body) })
		e.check(t, p, func(body string) *content.Content { return contentOf("", envelopeOf("Notification", body, "{}")) })
	}
}

func TestAttributesOfAnEnvelope(t *testing.T) {
	k := func(kind, value string) string { return fmt.Sprintf(`{"k":{"Type":%q,"Value":%q}}`, kind, value) }
	for _, e := range []example{
		{
			`{"k": ["a"]}`,
			[]string{k("String", "a"), k("String.label", "a"), k("String.Array", `["b", "a"]`)},
			[]string{k("Binary", "a"), k("String", `["a"]`), k("String.Array", `["a"`), `{"K":{"Type":"String","Value":"a"}}`, "{}"},
		},
		{
			`{"k": [{"numeric": [">", 1]}]}`,
			[]string{k("Number", "1.5"), k("Number.int", "2"), k("String.Array", "[0, 2]"), k("Number.Array", "[2]")},
			[]string{k("Number", "1"), k("Number", "Inf"), k("String", "2")},
		},
		{`{"$or": [{"x": [1]}, {"k": [true]}]}`, []string{k("String.Array", "[true]")}, []string{k("String", "true")}},
		{`{"x": [{"exists": false}]}`, []string{k("String", "a")}, []string{"{}", "null"}},
	} {
		e.check(t, parse(t, e.policy, content.Attributes), func(attributes string) *content.Content {
			return contentOf("K: a\r\n", envelopeOf("Notification", `{"k":"a"}`, attributes))
		})
	}
}

func TestHeadersAreTheAttributesOfOtherPushes(t *testing.T) {
	for _, e := range []example{
		{`{"X-K": ["a"]}`, []string{"x-k: a", "X-K: b\r\nX-K: a"}, []string{"X-K: A", "Y: a"}},
		{`{"k": [{"numeric": [">", 1]}]}`, []string{"K: 2"}, []string{"K: 1", "K: 2x", "K: Inf", "K:"}},
		{`{"k": ["5", 6, true]}`, []string{"K: 5", "K: 6.0", "K: true"}, []string{"K: 5.0", "K: false"}},
		{`{"k": [{"anything-but": ["5", 6]}]}`, []string{"K: 7"}, []string{"K: 5", "K: 6", "Y: 7"}},
		{`{"k": [{"exists": false}]}`, []string{"Y: a"}, []string{"K: a"}},
	} {
		e.check(t, parse(t, e.policy, content.Attributes), func(lines string) *content.Content {
			return contentOf(lines+"\r\n", `{"k":"a"}`)
		})
	}
}

func TestWildcardAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string) string {
		w := make([]byte, random.IntN(7))
		for i := range w {
			w[i] = letters[random.IntN(len(letters))]
		}
		return string(w)
	}
	for range 2000 {
		pattern, text := word("ab*"), word("ab")
		want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(text)
		if got, _ := parse(t, `{"k":[{"wildcard":"`+pattern+`"}]}`, content.Body).Match(contentOf("", `{"k":"`+text+`"}`)); got != want {
			t.Errorf("%q on %q: %t", pattern, text, got)
		}
	}
}

func TestErrorsNameThePlaceAndCause(t *testing.T) {
	for policy, want := range map[string]string{
		`{"a": [1],}`:                         "not JSON at byte 11",
		`["a"]`:                               "a policy is a JSON object",
		`{"a": "x"}`:                          `"a": must be a list, such as ["x"]`,
		`{"a": []}`:                           `"a": the list is empty`,
		`{"a": {}}`:                           `"a": the object is empty`,
		`{"a": [1], "a": [2]}`:                `"a": the key is repeated`,
		`{"a": {"b": [1, [2]]}}`:              `"a": "b": entry 2: must be a string`,
		`{"a": [{"prefx": "x"}]}`:             `"a": entry 1: "prefx": no such operator`,
		`{"a": [{"prefix": 1}]}`:              `"prefix": 1 is not a string`,
		`{"a": [{"prefix": "", "cidr": ""}]}`: "an object with one operator",
		`{"a": [{"exists": "true"}]}`:         "must be true or false",
		`{"a": [{"cidr": "10.0.0.1"}]}`:       "is not a network",
		`{"a": [{"wildcard": "a\\b"}]}`:       "a backslash is followed by neither",
		`{"a": [{"numeric": [">", "1"]}]}`:    "one or two pairs",
		`{"a": [{"numeric": ["!=", 1]}]}`:     "one or two pairs",
		`{"a": [{"numeric": [">",1,"<",1]}]}`: "no number is in this range",
		`{"a": [{"anything-but": []}]}`:       "names nothing to exclude",
		`{"a": [{"anything-but": [{}]}]}`:     "no list or object",
		`{"a": [{"anything-but": {"x": 1}}]}`: "its object must hold one of",
		`{"$or": {"a": [1]}}`:                 `"$or": must be a list of objects`,
		`{"$or": [{"a": [1]}, {}]}`:           `"$or": entry 2: must be an object with a key`,
	} {
		if _, err := content.ParseFilter(policy, content.Body); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", policy, err, want)
		}
	}
	if _, err := content.ParseFilter(`{"a": {"b": [1]}}`, content.Attributes); err == nil || !strings.Contains(err.Error(), "body scope") {
		t.Errorf("nested attributes: %v", err)
	}
}

func rules(t testing.TB) *content.Rules {
	t.Helper()
	r := &content.Rules{Filter: parse(t, `{"kind": ["order"]}`, content.Body)}
	var err error
	if r.GroupBy, err = content.ParseGroupKey("json:customer"); err != nil {
		t.Fatal(err)
	}
	if r.DedupBy, err = content.ParseDedupKey("json:id"); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestRules(t *testing.T) {
	type found struct {
		fate            message.Fate
		group, dedupKey string
		lacksDedupKey   bool
	}
	for body, want := range map[string]found{
		`{"kind":"order","customer":"c","id":1}`:           {message.Queued, "c", "1", false},
		`{"kind":"other","customer":"c","id":1}`:           {message.Filtered, "c", "", false},
		`{"kind":"order","customer":"c"}`:                  {message.Queued, "c", "", true},
		`{"kind":"order"}`:                                 {fate: message.Dead},
		envelopeOf("SubscriptionConfirmation", "hi", "{}"): {fate: message.Queued},
		envelopeOf("UnsubscribeConfirmation", "hi", "{}"):  {fate: message.Queued},
		envelopeOf("Notification", "hi", "{}"):             {fate: message.Filtered},
	} {
		r := rules(t).Apply(contentOf("", body))
		if got := (found{r.Verdict.Fate, r.Group, r.DedupKey, r.LacksDedupKey}); got != want {
			t.Errorf("%s: %+v, want %+v", body, got, want)
		}
	}
}

func FuzzMatch(f *testing.F) {
	f.Add(`{"a":{"b":[1,{"exists":false}]},"$or":[{"c.d":[{"wildcard":"*"}]}]}`, `{"a":[[{"b":[true,null,-1e3]}],"]"],"c":{"d":""}}`)
	f.Fuzz(func(t *testing.T, policy, body string) {
		p, err := content.ParseFilter(policy, content.Body)
		if err != nil {
			return
		}
		bare, _ := p.Match(contentOf("", body))
		padded, _ := p.Match(contentOf("", " "+body+"\n"))
		if bare != padded && !strings.HasPrefix(body, "\ufeff") {
			t.Error("space around the body changed the verdict")
		}
	})
}

func BenchmarkRules(b *testing.B) {
	r := rules(b)
	m := &message.Message{Body: []byte(`{"note":"` + strings.Repeat("x", 1000) + `","kind":"order","customer":"c-17","id":"e-123"}`)}
	b.ReportAllocs()
	for b.Loop() {
		r.Apply(open(m))
	}
}
