package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"doorstep/dlq"
	"doorstep/internal/budget"
	"doorstep/internal/ops"
	"doorstep/internal/store"
)

func (c *cli) dlq() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "Inspect, redrive and purge dead letters",
		Example: `  doorstep dlq list
  doorstep dlq show 01a2d6a7-36e7-7000-9c41-5b7e0f3d28a6
  doorstep dlq redrive --status 5xx --rate 100`,
		RunE: needsSubcommand,
	}
	cmd.AddCommand(c.list(), c.show(), c.export(), c.redrive(), c.purge())
	return cmd
}

func (c *cli) export() *cobra.Command {
	return c.onSubscription(c.withLetterFlags(&cobra.Command{
		Use:   "export",
		Short: "Write dead letters as JSON Lines, with headers and bodies",
		Long: `Write dead letters as JSON Lines, oldest first, with their headers and bodies.

A field that is not UTF-8 is written in base64 under a name such as body_base64.
The values of secret headers and parameters are left out.`,
		Example: `  doorstep dlq export > letters.jsonl
  doorstep dlq export --status 422 | jq -r .body`,
	}), func(ctx context.Context, _ *ops.Subscription) error { return c.printLetters(ctx, dlq.AppendWhole) })
}

// printLetters prints what appendText makes of each selected letter. What it has
// printed by the time of an error ends with a whole letter.
func (c *cli) printLetters(ctx context.Context, appendText func([]byte, *store.Entry) []byte) error {
	collectLess()
	var text []byte
	return c.selection.Each(ctx, func(page []*store.Entry) error {
		text = text[:0]
		for _, letter := range page {
			text = appendText(text, letter)
		}
		_, err := os.Stdout.Write(text)
		return err
	})
}

// collectLess suits the collector to streaming, where little is live and nearly
// all is garbage. The limit reins it in when messages are large, since a command
// may share the sidecar's container.
func collectLess() {
	debug.SetGCPercent(400)
	budget.LimitHeap(0)
}

func (c *cli) purge() *cobra.Command {
	cmd := c.withLetterFlags(&cobra.Command{
		Use:   "purge",
		Short: "Delete dead letters for good",
		Long:  "Delete dead letters for good. On a terminal it asks first; elsewhere it needs --yes.",
		Example: `  doorstep dlq purge --status 410
  doorstep dlq export --until 2026-03-01 > old.jsonl && doorstep dlq purge --until 2026-03-01 --yes`,
	})
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	return c.onSubscription(cmd, func(ctx context.Context, s *ops.Subscription) error {
		if !*yes {
			if err := confirmPurge(ctx, &c.selection); err != nil {
				return err
			}
		}
		purged, err := c.selection.Purge(ctx)
		text := fmt.Sprintf("Purged %s of %s.\n", counted(purged.Removed, "dead letter"), s.Name)
		return cmp.Or(err, report(c, purged, text+countLine(purged.Moving, movingFate)))
	})
}

// confirmPurge asks, and narrows the selection so that letters which die while
// the question stands are kept.
func confirmPurge(ctx context.Context, selection *dlq.Selection) error {
	if !isTerminal(os.Stdin) {
		return ops.Usagef("there is no terminal to ask on: add --yes to delete the dead letters for good")
	}
	stats, err := selection.Stream.Stats(ctx)
	if err != nil {
		return err
	}
	if past := time.UnixMilli(stats.Now - 1); selection.Until.IsZero() || selection.Until.After(past) {
		selection.Until = past
	}
	count, err := selection.Count(ctx)
	if err != nil || count == 0 {
		return err
	}
	fmt.Fprintf(os.Stderr, "Delete %s of %s for good? [y/N] ", counted(count, "dead letter"), selection.Stream.Name)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer means no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		fmt.Fprintln(os.Stderr)
	}
	return errors.New("nothing was deleted")
}
