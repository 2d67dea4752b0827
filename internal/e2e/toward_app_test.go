package e2e_test

import (
	"net/http"
	"strings"
	"testing"

	"doorstep/internal/testkit"
)

func TestAppHostReplacesTheSendersOnEveryAttempt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testkit.Status(400), testkit.Settings{"APP_HOST": "shop.internal:3000"})
	s := f.start()
	s.PushRaw(rawPush("POST /", "x"))
	if headers := f.settled()[0].Values["headers"].(string); !strings.Contains(headers, "Host: example.test") {
		t.Errorf("the dead letter has %q", headers)
	}
	f.operate("dlq", "redrive")
	for _, call := range f.app.WaitCalls(2) {
		if hosts := call.Header["Host"]; len(hosts) != 1 || hosts[0] != "shop.internal:3000" {
			t.Errorf("the app got %q", call.Lines)
		}
	}
}

func TestADeleteIsAPushWhereMethodsSaysSo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testkit.Status(400), testkit.Settings{"METHODS": "delete, post"})
	s := f.start()
	wantAnswer(t, "a DELETE", s.PushRaw(rawPush("DELETE /orders/7", "why")), 200, `"dead"`)
	if put := s.PushRaw(rawPush("PUT /orders/7", "")); put.Status != 405 || put.Header.Get("Allow") != "POST, DELETE" {
		t.Errorf("a PUT got %+v", put)
	}
	f.operate("dlq", "redrive")
	if again := f.app.WaitCalls(2)[1]; again.Method != http.MethodDelete || string(again.Body) != "why" {
		t.Errorf("the redrive sent %+v", again)
	}
}

func TestPassStatusesGoBackOnlyToASenderWhoWaits(t *testing.T) {
	t.Parallel()
	f := newFleet(t, func(testkit.Call) testkit.Answer {
		return testkit.Answer{Status: 422, Lines: []string{"X-Field: amount"}, Body: "too much"}
	}, testkit.Settings{"PASS_STATUSES": "400-422", "ACK_DEADLINE": "30s"})
	s := f.start()
	reply := s.Push("/", "x")
	if reply.Status != 422 || reply.Body != "too much" || reply.Header.Get("X-Field") != "amount" || len(f.settled()) > 0 {
		t.Errorf("%+v; dead letters: %v", reply, f.settled())
	}
	wantOutcome(t, f.start(testkit.Settings{"MODE": "store"}).Run("check"), 0, "warning +app .*PASS_STATUSES has no effect")
	f.stock(1)
	if dead := f.settled(); len(dead) != 1 || dead[0].Values["status"] != "422" {
		t.Errorf("a stored message left %v", dead)
	}
}

func TestARedirectIsNamedWithItsMend(t *testing.T) {
	t.Parallel()
	f := newFleet(t, func(c testkit.Call) testkit.Answer {
		return testkit.Answer{Status: 308, Lines: []string{"Location: " + string(c.Body)}}
	}, nil)
	s := f.start()
	for i, c := range []struct{ location, want string }{
		{"/hooks/?token=hunter2", "Location /hooks/: add the slash"},
		{"https://me:hunter2@shop.example/hooks", "Location https://shop.example/hooks: have whatever ends TLS send X-Forwarded-Proto"},
		{"http://www.shop.example/hooks", "set APP_HOST"},
		{"/login?next=hunter2", "Location /login: if that is a sign-in"},
	} {
		s.Push("/hooks?a=1", c.location)
		if text := f.settled()[i].Values["error"].(string); !strings.Contains(text, c.want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %s", c.location, text)
		}
	}
	if line := s.WaitLog("dead-lettered"); !strings.Contains(line["error"], "Location /hooks/") {
		t.Errorf("logged %v", line)
	}
}
