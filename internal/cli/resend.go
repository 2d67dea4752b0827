package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"doorstep/dlq"
	"doorstep/internal/ops"
	"doorstep/internal/store"
)

func (c *cli) redrive() *cobra.Command {
	return c.resender(wording{"Redrove", "Would redrive", "dead letter"}, c.withLetterFlags(&cobra.Command{
		Use:   "redrive",
		Short: "Put dead letters back for delivery",
		Long: `Put dead letters back for delivery, oldest first, each with a fresh set of attempts.

It makes one pass over the letters that exist when it starts. It is safe to
interrupt, to run again, and to run twice at once.`,
		Example: `  doorstep dlq redrive --dry-run
  doorstep dlq redrive --status 5xx --since 2h --rate 100
  doorstep dlq redrive --subscription orders --into repairs`,
	}))
}

func (c *cli) replay() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay --from TIME [--to TIME]",
		Short: "Deliver archived messages again",
		Long: `Deliver archived messages again, in their order and through the destination's
filter, while live traffic goes on. It needs DOORSTEP_ARCHIVE.

The archive stays as it is, so running a replay twice delivers twice.`,
		Example: `  doorstep replay --from 2h --dry-run
  doorstep replay --from 2026-03-01 --to 2026-03-07 --rate 500
  doorstep replay --from 30d --subscription analytics --into search`,
	}
	c.spanFlags(cmd, store.Archive, "from", "to", "received")
	_ = cmd.MarkFlagRequired("from") // fails only for a flag that does not exist
	return c.resender(wording{"Replayed", "Would replay", "message"}, cmd)
}

type wording struct{ did, would, noun string }

func (c *cli) resender(w wording, cmd *cobra.Command) *cobra.Command {
	var job dlq.Resend
	var into string
	cmd.Flags().Func("into", "send them to the subscription `NAME` instead", one(&into, parseName))
	cmd.Flags().Func("rate", "at most `N` messages a second", one(&job.Rate, parseRate))
	dryRun := cmd.Flags().Bool("dry-run", false, "count them, and change nothing")
	_ = cmd.RegisterFlagCompletionFunc("into", completeRegistered)
	return c.onSubscription(cmd, func(ctx context.Context, s *ops.Subscription) error {
		collectLess()
		total := 0
		if isTerminal(os.Stderr) && !*dryRun {
			total, _ = c.selection.Count(ctx) // the run would meet the same error
		}
		progress := newProgress(total)
		job.Selection, job.Watcher = c.selection, progress
		result, err := s.Resend(ctx, job, into, *dryRun)
		_ = progress.bar.Clear()
		if result == nil {
			return err
		}
		err = cmp.Or(err, report(c, result, w.describe(result)))
		if err == nil && result.Left > 0 {
			return fmt.Errorf("%s cannot be sent", counted(result.Left, w.noun))
		}
		if why := whyTheyWait(result.Into, result.Destination); why != "" && result.Sent > 0 && !result.DryRun {
			progress.say(why)
		}
		return err
	})
}

// whyTheyWait is empty unless a subscription is known to deliver nothing just now.
func whyTheyWait(subscription string, stats *store.Stats) string {
	switch {
	case stats == nil:
		return ""
	case stats.Paused:
		return subscription + " is paused: they wait for `doorstep resume`."
	case stats.Sidecars == 0:
		return "No sidecar serves " + subscription + " just now: they wait for one."
	default:
		return ""
	}
}

func (w wording) describe(r *ops.Resent) string {
	verb := w.did
	if r.DryRun {
		verb = w.would
	}
	text := fmt.Sprintf("%s %s of %s", verb, counted(r.Sent, w.noun), r.Subscription)
	if r.Into != r.Subscription {
		text += " into " + r.Into
	}
	return text + ".\n" +
		countLine(r.Gone, "already redriven or purged by another run") +
		countLine(r.Moving, movingFate) +
		countLine(r.Filtered, "filtered out") +
		countLine(r.Unkeyed, "dead-lettered as unkeyed") +
		countLine(r.Unreadable, "dead-lettered as unreadable") +
		countLine(r.Left, "left in place")
}

const movingFate = "left to a `redrive --into` that has begun on them; if it was cut off, run it again"

// countLine is empty for a count of 0.
func countLine(count int, fate string) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("  %s %s\n", number(count), fate)
}

// maxLeftNamed is how many of the entries that cannot be sent get a line each.
const maxLeftNamed = 20

// A progress tells the user, on standard error, how a redrive or replay is going.
type progress struct {
	bar     *progressbar.ProgressBar
	waiting rate.Sometimes
	left    int
}

// newProgress shows no bar if the total is 0.
func newProgress(total int) *progress {
	bar := progressbar.NewOptions(max(total, 1), progressbar.OptionSetVisibility(total > 0), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetWidth(24), progressbar.OptionShowCount(), progressbar.OptionShowIts(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	return &progress{bar: bar, waiting: rate.Sometimes{Interval: 30 * time.Second}}
}

func (p *progress) Advanced(tally dlq.Tally) { _ = p.bar.Set(tally.Total()) } // a bar is not worth an error

func (p *progress) Left(entry *store.Entry, why error) {
	p.left++
	if p.left <= maxLeftNamed {
		p.say(fmt.Sprintf("Leaving %s (stream id %s): %v.", entry.Message.ID, entry.StreamID(), why))
	} else if p.left == maxLeftNamed+1 {
		p.say("Leaving more, which are only counted.")
	}
}

func (p *progress) Waiting(destination string) {
	p.waiting.Do(func() { p.say(destination + " has reached MAX_STORED: waiting for its backlog to shrink.") })
}

func (p *progress) say(text string) {
	_ = p.bar.Clear()
	fmt.Fprintln(os.Stderr, printable(text))
}
