package e2e_test

import (
	"strconv"
	"strings"
	"testing"

	"doorstep/internal/store"
	"doorstep/internal/testkit"
)

// These change a setting while messages wait.

func TestAShorterPolicyKillsNoWaitingMessageUntried(t *testing.T) {
	t.Parallel()
	for name, shorter := range map[string]testkit.Settings{
		"a policy with fewer retries": {"POLICY": "sns-default"},
		"no retries":                  {"POLICY": "none"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, nil, shorter)
			f.stockAtOnce(20, func(_ int, a *store.Arrival) { a.Verdict.Progress.Counted = 4 })
			f.start()
			if letters := f.settled(); len(letters) > 0 || f.app.Count() != 20 {
				t.Errorf("%d calls, and the letters %v", f.app.Count(), letters)
			}
		})
	}
}

func TestFewerReceivesKillNoWaitingMessageUntried(t *testing.T) {
	t.Parallel()
	f := newPullFleet(t, testkit.Settings{"MAX_RECEIVES": "2"})
	f.stockAtOnce(3, func(_ int, a *store.Arrival) { a.Verdict.Progress.Counted, a.Message.Body = 4, []byte("x") })
	worker := newSQSWorker(t, f.start(), "default")
	worker.removeAll(worker.receive(3))
	if letters := f.settled(); len(letters) > 0 {
		t.Errorf("the letters %v", letters)
	}
}

func TestANewPathAltersNoWaitingMessage(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil, nil)
	f.settings["APP_URL"] += "/in"
	f.start(testkit.Settings{"PATH": "/old", "INGEST_ONLY": "true"}).Push("/old/a/b?c", "")
	f.start(testkit.Settings{"PATH": "/old/a"})
	if target := f.app.WaitCalls(1)[0].Target; target != "/in/a/b?c" {
		t.Errorf("the app got %s", target)
	}
}

func TestAChangeOfGroupsIsToldAndKeepsTheOldOnes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil, testkit.Settings{"GROUP_BY": "all"})
	f.stock(12)
	f.app.Stop()
	f.settings["GROUP_BY"] = "header:Part"
	const warning = `warning +store +default has 12 waiting from under another GROUP_BY`
	wantOutcome(t, testkit.Run(t, withLoopback(f.settings), "check"), 1, warning)
	s := f.start()
	if line := s.WaitLog("GROUP_BY has changed"); line["waiting"] != "12" {
		t.Errorf("the log says %v", line)
	}
	wantOutcome(t, s.Run("check"), 1, warning)

	f.app.Start()
	for i, call := range f.app.WaitCalls(12) {
		if string(call.Body) != strconv.Itoa(i) || call.Header.Get("Doorstep-Group") != "all" {
			t.Errorf("call %d: %s, %q", i, call.Body, call.Lines)
		}
	}
	f.settled()
	if check := s.Run("check"); strings.Contains(check.Stdout, "warning") {
		t.Errorf("once they are delivered: %s", check.Stdout)
	}
}

func TestRetentionOutlivesAnArchivesSettings(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change       testkit.Settings
		log, warning string
	}{
		"switched off": {testkit.Settings{"ARCHIVE": "off", "INGEST_ONLY": "true"}, "ARCHIVE has been switched off", ""},
		"renamed":      {testkit.Settings{"SUBSCRIPTIONS": "new"}, "no sidecar serves this subscription", `default is not in these settings.* 3 waiting`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, nil, testkit.Settings{"ARCHIVE": "1s", "MAX_ARCHIVE": "1MiB"})
			f.stock(3)
			s := f.start(c.change)
			s.WaitLog(c.log)
			wantOutcome(t, s.Run("check"), 0, c.warning)
			testkit.Eventually(t, "the archive to be trimmed", func() bool { return f.redis.Client.XLen(t.Context(), f.key("archive")).Val() == 0 })
			if f.backlog() != 3 {
				t.Errorf("%d are left waiting", f.backlog())
			}
		})
	}
}

func TestCheckNamesTheBacklogOfARenamedService(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil, nil)
	f.stock(2)
	f.settings["SERVICE"] = "flete"
	wantOutcome(t, testkit.Run(t, withLoopback(f.settings), "check"), 0, `"fleet" has 2 waiting`)
}
