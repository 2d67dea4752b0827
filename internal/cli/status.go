package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"doorstep/internal/config"
	"doorstep/internal/ops"
	"doorstep/internal/wait"
)

const clearScreen = "\x1b[H\x1b[2J"

func (c *cli) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each subscription's backlog and dead letters",
		Example: `  doorstep status
  doorstep status --all --watch
  doorstep status --json | jq 'select(.dead_letters > 0)'`,
	}
	c.subscriptionFlag(cmd, completeRegistered)
	all := cmd.Flags().Bool("all", false, "every service in this Redis")
	watch := cmd.Flags().BoolP("watch", "w", false, "show it again each second, until Ctrl-C")
	return onSettings(cmd, config.AnyService, func(ctx context.Context, cfg *config.Config) error {
		survey := &ops.Survey{Service: cfg.Service, Subscription: c.subscription}
		if *all {
			survey.Service = ""
		} else if _, err := config.Load(os.Environ(), config.OneService); err != nil {
			return err
		}
		client, err := ops.Connect(cfg)
		if err != nil {
			return err
		}
		defer client.Close()
		survey.Client = client
		if err := c.printStatus(ctx, survey, *watch); err != nil {
			return err
		}
		for *watch && wait.Sleep(ctx, time.Second) {
			if err := c.printStatus(ctx, survey, true); err != nil && ctx.Err() == nil {
				printError(err) // a watch outlasts an outage
			}
		}
		return nil
	})
}

func (c *cli) printStatus(ctx context.Context, survey *ops.Survey, watching bool) error {
	statuses, err := survey.Read(ctx)
	if err != nil {
		return err
	}
	if c.asJSON {
		return printJSON(statuses...)
	}
	text := statusTable(statuses)
	if watching {
		text = timestamp(time.Now()) + "\n" + text
	}
	if watching && isTerminal(os.Stdout) {
		text = clearScreen + text
	}
	_, err = fmt.Print(text)
	return err
}

func statusTable(statuses []ops.Status) string {
	if len(statuses) == 0 {
		return "No subscriptions found.\n"
	}
	var t table
	t.row("SERVICE", "SUBSCRIPTION", "BACKLOG", "OLDEST", "DEAD", "ARCHIVED", "STORED", "SIDECARS", "LIMIT", "STATE")
	for _, s := range statuses {
		oldest, limit := "-", "-"
		if s.Limit > 0 {
			limit = number(s.Limit)
		}
		if s.Backlog > 0 {
			oldest = roughly(time.Duration(s.OldestAge) * time.Second)
		}
		t.row(s.Service, s.Subscription, number(s.Backlog), oldest, number(s.DeadLetters), number(s.Archived),
			config.FormatSize(s.StoredBytes), number(s.Sidecars), limit, s.State())
	}
	return t.String()
}
