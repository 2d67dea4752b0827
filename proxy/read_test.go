package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"
)

// FuzzHeaders takes any header block that the server accepts, and has net/http
// read the request that the app would get.
func FuzzHeaders(f *testing.F) {
	for _, lines := range []string{
		"X-A: 1", "x-forwarded-for: a\r\nX-Forwarded-For:\r\nX-A: 1", "Connection: x-a, Host\r\nX-A: 1", "X-A: 1\nX-B: 2", "X-A: 1\r\n 2",
		"x-forwarded-proto: http", "transfer-encoding: chunked", "content-length: 9", "DOORSTEP-ID: 1\r\nDoorstep_Verified: sns", "Expect: 100-continue\r\nUpgrade: h2c",
	} {
		f.Add(lines)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		var sent fasthttp.RequestHeader
		if sent.Read(bufio.NewReader(strings.NewReader("POST / HTTP/1.1\r\nHost: a\r\n"+lines+"\r\n\r\n"))) != nil {
			return
		}
		header, refused := appendEndToEnd(nil, &sent, netip.IPv6Loopback(), true)
		if refused != nil {
			return
		}
		wire := fmt.Appendf(nil, "POST / HTTP/1.1\r\n%sContent-Length: 4\r\n\r\nbody", header)
		reader := bufio.NewReader(bytes.NewReader(wire))
		got, err := http.ReadRequest(reader)
		if err != nil {
			t.Fatalf("%q: %v", wire, err)
		}
		if body, _ := io.ReadAll(got.Body); string(body) != "body" || reader.Buffered() > 0 || got.Host != "a" || got.Close {
			t.Errorf("%q is framed or addressed differently", wire)
		}
		if chain := got.Header["X-Forwarded-For"]; len(chain) == 0 || !strings.HasSuffix(chain[len(chain)-1], "::1") {
			t.Errorf("%q does not end X-Forwarded-For with the sender", wire)
		}
		if !slices.Equal(got.Header["X-Forwarded-Proto"], []string{"https"}) {
			t.Errorf("%q does not say https, or not only that", wire)
		}
		for name := range got.Header {
			if strings.HasPrefix(strings.ReplaceAll(strings.ToLower(name), "_", "-"), "doorstep-") ||
				slices.Contains([]string{"Connection", "Upgrade", "Expect", "Te"}, name) {
				t.Errorf("%q has the sender's %s", wire, name)
			}
		}
	})
}
