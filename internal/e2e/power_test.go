package e2e_test

import (
	"testing"

	"doorstep/internal/testkit"
)

// cutPowerUnderLoad fails a lone Redis and its sidecar together, a few times, while
// the app is down.
func cutPowerUnderLoad(t *testing.T, appendfsync, durability string, afterStart ...func(*testkit.Redis)) pushBalance {
	t.Helper()
	ledger := newPushLedger()
	server := testkit.StartRedis(t, testkit.OnMains, "--appendfsync", appendfsync)
	f := fleetOn(t, server, ledger.app(nil), testkit.Settings{"DURABILITY": durability})
	f.app.Stop()
	for cut := range 3 {
		for _, adjust := range afterStart {
			adjust(server)
		}
		s := f.start()
		stop := ledger.flow(t, s, 50)
		ledger.awaitMore(t, 1+60*cut) // an early answer is most at risk just after it is given
		server.Freeze()
		s.Kill()
		server.CutPower()
		stop()
		server.Restart()
	}
	f.app.Start()
	f.start()
	balance := ledger.balance(f.settled())
	t.Logf("Redis %s: %v", server.Info("redis_version"), balance)
	return balance
}

func TestAPowerCutLosesNoAcknowledgedPush(t *testing.T) {
	t.Parallel()
	for _, appendfsync := range []string{"everysec", "always"} {
		t.Run(appendfsync, func(t *testing.T) {
			t.Parallel()
			cutPowerUnderLoad(t, appendfsync, "auto").requireKept(t)
		})
	}
}

func TestAPowerCutLosesNothingWhereWaitAOFIsRefused(t *testing.T) {
	t.Parallel()
	cutPowerUnderLoad(t, "everysec", "auto", func(r *testkit.Redis) {
		r.Client.Do(t.Context(), "ACL", "SETUSER", "default", "-waitaof") // an error means that it has none
	}).requireKept(t)
}

func TestAPowerCutLosesPushesUnderLocalDurability(t *testing.T) {
	t.Parallel()
	if balance := cutPowerUnderLoad(t, "everysec", "local"); balance.lost == 0 {
		t.Errorf("the test cannot find a loss: %v", balance)
	}
}

func TestTheCostOfEverysecIsNamed(t *testing.T) {
	t.Parallel()
	f := fleetOn(t, testkit.StartRedis(t, "--appendfsync", "everysec"), nil)
	s := f.start()
	wantOutcome(t, s.Run("check"), 0, `warning +redis .*as few as one a second: set appendfsync always`)
	s.WaitLog("set appendfsync always")
}

func TestLostDataIsNoticedAndEstimated(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testkit.Redis){
		"flushed":         func(r *testkit.Redis) { r.Do("FLUSHALL") },
		"restarted empty": (*testkit.Redis).Restart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := fleetOn(t, testkit.StartRedis(t, "--appendonly", "no"), nil, testkit.Settings{"DURABILITY": "none"})
			f.app.Stop()
			s := f.start()
			for range 30 {
				f.queue(s, "doomed")
			}
			s.WaitMetric(30, "doorstep_backlog_messages")
			lose(f.redis)
			if line := s.WaitLog("Redis has lost its data"); line["level"] != "error" || line["about_messages"] != "30" {
				t.Errorf("the log says %v", line)
			}
			s.WaitMetric(30, "doorstep_lost_messages_total")
		})
	}
}

func TestLostLastWritesAreNoticed(t *testing.T) {
	t.Parallel()
	f := fleetOn(t, testkit.StartRedis(t, testkit.OnMains), nil, testkit.Settings{"DURABILITY": "local"})
	f.app.Stop()
	s := f.start()
	f.queue(s, "synced")
	f.redis.Do("CONFIG", "SET", "appendfsync", "no")
	for range 7 {
		f.queue(s, "doomed")
	}
	f.redis.CutPower()
	f.redis.Restart()
	s.WaitMetric(7, "doorstep_lost_messages_total")
}
