package message_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"doorstep/internal/message"
)

func sample() message.Message {
	return message.Message{
		ID:         message.ID{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
		ReceivedAt: time.UnixMilli(1_798_000_000_000),
		Method:     "POST",
		Target:     []byte("/a?b"),
		Header:     message.Header("Host: h\r\n"),
		Body:       []byte{0, 0xff},
		Verified:   "github",
		Origin:     message.Replay,
		Group:      "g",
		Sequence:   7,
	}
}

// What users have stored must stay readable: this literal never changes.
const format1 = "\x01\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f\x10" +
	"\x80\xf8\x9a\x89\xaa\x34\x07\x04POST\x06github\x06replay\x01g\x04/a?b\x09Host: h\r\n\x02\x00\xff"

func TestEnvelopeFormat1(t *testing.T) {
	want := sample()
	if got := want.AppendEnvelope(nil); string(got) != format1 {
		t.Errorf("envelope = %q, want %q", got, format1)
	}
	got, err := message.Decode([]byte(format1))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Decode = %+v, %v; want %+v", got, err, want)
	}
}

func TestDecodeTellsDamageFromNewerFormats(t *testing.T) {
	for n := range len(format1) {
		if _, err := message.Decode([]byte(format1[:n])); !errors.Is(err, message.ErrCorrupt) {
			t.Errorf("first %d bytes: %v, want ErrCorrupt", n, err)
		}
	}
	for envelope, want := range map[string]error{
		format1 + "x":           message.ErrCorrupt,
		"somebody's plain text": message.ErrCorrupt,
		"\x02" + format1[1:]:    message.ErrNewerFormat,
	} {
		if _, err := message.Decode([]byte(envelope)); !errors.Is(err, want) {
			t.Errorf("Decode(%q) = %v, want %v", envelope, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(format1))
	f.Fuzz(func(t *testing.T, envelope []byte) {
		m, err := message.Decode(envelope)
		if err != nil {
			return
		}
		again, err := message.Decode(m.AppendEnvelope(nil))
		if err != nil || !reflect.DeepEqual(m, again) {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
	})
}

func TestIDsRiseAndParse(t *testing.T) {
	uuid7 := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	previous := ""
	for range 5000 { // more than one millisecond's counter holds
		id := message.NewID()
		text := string(id.Append(nil))
		if parsed, err := message.ParseID(text); err != nil || parsed != id || !uuid7.MatchString(text) || text <= previous {
			t.Fatalf("id %s after %s parsed as %s, %v", text, previous, parsed, err)
		}
		previous = text
	}
}

func TestHeader(t *testing.T) {
	h := message.Header("x-a:  1 \r\nEmpty:\r\nX-A: 2\r\nB: c:d\r\n")
	original := bytes.Clone(h)
	if got := string(h.Get("X-A")) + string(h.Get("b")); got != "1c:d" {
		t.Errorf("values = %q", got)
	}
	if h.Get("empty") == nil {
		t.Error("an empty header counts as absent")
	}
	if got, want := string(h.Replace([]byte("*"), "X-a")), "x-a: *\r\nEmpty:\r\nX-A: *\r\nB: c:d\r\n"; got != want {
		t.Errorf("Replace = %q, want %q", got, want)
	}
	if !bytes.Equal(h, original) {
		t.Errorf("Replace changed its receiver to %q", h)
	}
}

func TestNoPartOfASecretIsLeft(t *testing.T) {
	m := message.Message{
		Method: "POST", Target: []byte(`/?password=ab<hunter1&token="hunter2"&a=1`),
		Header: message.Header("Cookie: session=hunter3; theme=dark\r\nAuthorization: Bearer hunter4\r\n"),
	}
	f := message.Failure{Response: []byte(`bad session hunter3 or token hunter4 at /?password=ab<hunter1&token="hunter2"`)}
	message.Secrets{Headers: []string{"cookie", "authorization"}, Params: []string{"password", "token"}}.Hide(&m, &f)
	if shown := fmt.Sprintf("%s %s %s", m.Target, m.Header, f.Response); strings.Contains(shown, "hunter") || !strings.Contains(shown, "&a=1") {
		t.Errorf("shown: %s", shown)
	}
}
