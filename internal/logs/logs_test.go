package logs

import (
	"strings"
	"testing"

	"doorstep/internal/metrics"
)

func TestDroppedLinesAreCountedAndReported(t *testing.T) {
	t.Parallel()
	q := &logQueue{lines: make(chan []byte, 2), flushed: make(chan struct{}), dropped: new(metrics.Counter)}
	line := []byte("0\n")
	for range 5 { // while nothing is written
		_, _ = q.Write(line)
		line[0]++ // zerolog uses its buffers again
	}
	var out strings.Builder
	go q.copyTo(&out)
	q.lines <- nil
	<-q.flushed
	if got := out.String(); q.dropped.Get() != 3 || !strings.HasPrefix(got, "0\n") || !strings.Contains(got, "\n1\n") || !strings.Contains(got, `"lines":3`) {
		t.Errorf("%d dropped, and the log is %q", q.dropped.Get(), got)
	}
}
