package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"doorstep/internal/ops"
)

func (c *cli) backlog() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "backlog",
		Short:   "Steer the messages that wait",
		Example: "  doorstep backlog retry",
		RunE:    needsSubcommand,
	}
	cmd.AddCommand(c.retry())
	return cmd
}

func (c *cli) retry() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry",
		Short: "Make the waiting messages due now",
		Long: `Make the waiting messages due now, whatever the policy or Retry-After said.

Sidecars that are sparing the backlog from an app that rejects everything go back
to full speed. If the app still rejects them, they all become dead letters.`,
		Example: `  doorstep backlog retry --dry-run
  doorstep backlog retry --subscription orders`,
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "count them, and change nothing")
	return c.onSubscription(cmd, func(ctx context.Context, s *ops.Subscription) error {
		result, err := s.Retry(ctx, *dryRun)
		if err != nil {
			return err
		}
		verb := "Made"
		if result.DryRun {
			verb = "Would make"
		}
		text := fmt.Sprintf("%s %s of %s due now.\n", verb, counted(result.Hurried, "message"), s.Name)
		err = report(c, result, text+countLine(result.AlreadyDue, "due already"))
		if why := whyTheyWait(s.Name, result.Stats); why != "" && result.Stats.Scheduled > 0 {
			fmt.Fprintln(os.Stderr, printable(why))
		}
		return err
	})
}
