package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"doorstep/internal/testkit"
)

func (f *fleet) textOf(streams ...string) (text string) {
	for _, stream := range streams {
		text += fmt.Sprint(f.redis.Client.XRange(f.t.Context(), f.key(stream), "-", "+").Val())
	}
	return text
}

func TestASecretInTheQueryIsShownNowhereAndStillDelivered(t *testing.T) {
	t.Parallel()
	const target = "/hooks?a=1&Token=hunter2&%61pi_key=hunter3&mine=hunter4"
	echo := func(c testkit.Call) testkit.Answer {
		return testkit.Answer{Status: 404, Body: "no route for " + c.Target}
	}
	f := newFleet(t, echo, testkit.Settings{"SECRET_PARAMS": "mine", "ARCHIVE": "1h", "MAX_ARCHIVE": "1MiB", "LOG_LEVEL": "debug"})
	s := f.start()
	id := s.Push(target, "body", "X-Original-Uri: "+target).ID
	wantAnswer(t, "a GET", s.PushRaw(rawPush("GET "+target, "")), 405, "")
	f.awaitLetters(1)

	outputs := []string{f.textOf("dlq", "archive"), s.Stdout()}
	for _, command := range []string{"dlq list", "dlq list --json", "dlq export", "dlq show " + id} {
		outputs = append(outputs, f.operate(strings.Fields(command)...))
	}
	shown := strings.Join(outputs, "\n")
	if strings.Contains(shown, "hunter") || !strings.Contains(shown, "a=1&Token=[redacted]") {
		t.Errorf("shown:\n%s", shown)
	}

	f.app.Handle(nil)
	f.operate("dlq", "redrive")
	f.operate("replay", "--from", "1h")
	for _, call := range f.app.WaitCalls(3) {
		if call.Target != target || call.Header.Get("X-Original-Uri") != target || call.Header.Get("Doorstep-Redacted") != "" {
			t.Errorf("the app got %s, %q", call.Target, call.Lines)
		}
	}
}

func TestADamagedEnvelopeShowsNoSecret(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil, nil)
	f.start(testkit.Settings{"INGEST_ONLY": "true"}).Push("/?token=hunter2", "the body", "Authorization: Bearer hunter3")
	for key, envelope := range f.redis.Client.HGetAll(t.Context(), f.key("bodies")).Val() {
		f.redis.Do("HSET", f.key("bodies"), key, "\x00"+envelope[1:])
	}
	f.start()
	f.awaitLetters(1)
	if shown := f.textOf("dlq"); strings.Contains(shown, "hunter") || !strings.Contains(shown, "the body") {
		t.Errorf("shown: %q", shown)
	}
}

func TestALetterThatIsReplacedByHandTakesItsSecretsWithIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testkit.Status(400), nil)
	s := f.start()
	s.Push("/", "", "Authorization: hunter2")
	s.Push("/?token=hunter3", "")
	private := func() int { return strings.Count(f.textOf("dlq:index", "dlq:sealed"), "hunter") }
	if private() != 2 {
		t.Fatalf("%d secrets are kept", private())
	}
	for _, letter := range f.settled() {
		f.redis.Client.XAdd(t.Context(), &redis.XAddArgs{Stream: f.key("dlq"), Values: letter.Values})
		f.redis.Do("XDEL", f.key("dlq"), letter.ID)
	}
	testkit.Eventually(t, "the secrets to go", func() bool { return private() == 0 })
}

func TestAnAnswerThatRepeatsTheVerifiersSecretIsMasked(t *testing.T) {
	t.Parallel()
	f := newFleet(t, func(c testkit.Call) testkit.Answer {
		return testkit.Answer{Status: 403, Body: "invalid " + c.Header.Get("Authorization")}
	}, testkit.Settings{"VERIFY": "bearer", "SECRET": "hunter2hunter2"})
	f.start().Push("/", "body", "Authorization: Bearer hunter2hunter2")
	if shown := f.textOf("dlq"); strings.Contains(shown, "hunter") || !strings.Contains(shown, "invalid [redacted]") {
		t.Errorf("shown:\n%s", shown)
	}
}
