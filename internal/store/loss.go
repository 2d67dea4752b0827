package store

import "sync/atomic"

// A lossWatch notices when Redis no longer has what it once confirmed, and works
// out about how many messages that was. It can only see what happens while this
// process runs.
type lossWatch struct {
	queue *Queue
	// added is how many messages this queue has stored since the last poll, less
	// those that it has delivered.
	added atomic.Int64
	// confirmed is the number of the last enqueue that was confirmed. Enqueues are
	// numbered by the count of their messages so far.
	confirmed atomic.Int64
}

// compare looks for the loss of all of a subscription's keys between two polls,
// which shows as a new epoch.
func (w *lossWatch) compare(before, after *Stats, added int64) {
	w.added.Add(-added)
	if before.Epoch != 0 && before.Epoch != after.Epoch {
		lost := before.Backlog() + before.DeadLetters + added - after.Backlog() - after.DeadLetters
		w.report(lost, before.Archived-after.Archived, "Redis has lost its data: it restarted empty, or was flushed")
	}
}

// checkReceipt looks for the loss of the last writes, which shows as a receipt that
// has gone back. confirmed is w.confirmed from before the receipt was read.
func (w *lossWatch) checkReceipt(receipt, confirmed int64) {
	if receipt > 0 && receipt < confirmed && w.confirmed.CompareAndSwap(confirmed, receipt) {
		w.report(confirmed-receipt, 0, "Redis has lost its last writes: it crashed, failed over, or was restored from a backup")
	}
}

func (w *lossWatch) confirm(number int64) {
	for last := w.confirmed.Load(); last < number && !w.confirmed.CompareAndSwap(last, number); {
		last = w.confirmed.Load()
	}
}

func (w *lossWatch) report(messages, archived int64, text string) {
	if messages > 0 || archived > 0 {
		w.queue.options.Metrics.Lost.AddInt64(max(messages, 0))
		w.queue.options.Log.Error().Int64("about_messages", max(messages, 0)).Int64("about_archived", max(archived, 0)).Msg(text)
	}
}
