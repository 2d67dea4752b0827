// Package cli is the command line. It reads flags, asks package ops, and prints
// the result for people or as JSON.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"doorstep/dlq"
	"doorstep/internal/config"
	"doorstep/internal/ops"
)

const (
	exitFailure = 1
	exitUsage   = 2 // bad usage or settings
)

// A cli is one run of the program, and what the flags that its commands share have set.
type cli struct {
	version      string
	asJSON       bool
	subscription string
	selection    dlq.Selection
	parsed       bool // the command line was sound
}

// Run runs the command that the process's arguments name, and returns its exit code.
func Run(version string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		version = cmp.Or(version, info.Main.Version)
	}
	c := &cli{version: cmp.Or(version, "dev")}
	cmd, err := c.root().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if problems, ok := errors.AsType[config.Problems](err); ok {
		fmt.Fprintf(os.Stderr, "doorstep: bad settings:\n%v\n", problems)
		return exitUsage
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	printError(err)
	if _, misused := errors.AsType[ops.UsageError](err); misused || !c.parsed {
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "doorstep",
		Short: "Deliver pushed notifications to your app, and lose none",
		Long: `Doorstep accepts pushed notifications and delivers them to the app beside it,
with retries and dead letters in Redis. A push answered 2xx is never lost.

Every command reads its settings from the DOORSTEP_ environment variables.`,
		Example: `  DOORSTEP_APP_URL=http://127.0.0.1:8080 DOORSTEP_PATH=/hooks doorstep serve
  doorstep status
  doorstep dlq redrive`,
		Version:       c.version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := cmd.ValidateRequiredFlags()
			c.parsed = err == nil
			return err
		},
	}
	cobra.EnableCommandSorting = false
	root.PersistentFlags().BoolVar(&c.asJSON, "json", false, "print JSON")
	root.AddCommand(
		c.serve(),
		c.check(),
		c.policy(),
		c.status(),
		c.backlog(),
		c.dlq(),
		c.replay(),
		c.pause(),
		c.resume(),
		c.drain(),
		c.printVersion(),
	)
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args, completion.RunE = nil, needsSubcommand
	completion.Example = `  source <(doorstep completion bash)
  doorstep completion fish > ~/.config/fish/completions/doorstep.fish`
	return root
}

// needsSubcommand runs a command that only groups others. Left to itself, cobra
// would answer a mistyped one with the help and success.
func needsSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	var names []string
	for _, child := range cmd.Commands() {
		names = append(names, child.Name())
	}
	return ops.Usagef("unknown command %q for %q, which has %s", args[0], cmd.CommandPath(), strings.Join(names, ", "))
}

// onSettings has cmd run work on the environment's settings.
func onSettings(cmd *cobra.Command, needs config.Needs, work func(context.Context, *config.Config) error) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := config.Load(os.Environ(), needs)
		if err != nil {
			return err
		}
		return work(cmd.Context(), cfg)
	}
	return cmd
}

// onSubscription has cmd run work on the subscription that --subscription names.
func (c *cli) onSubscription(cmd *cobra.Command, work func(context.Context, *ops.Subscription) error) *cobra.Command {
	c.subscriptionFlag(cmd, completeRegistered)
	return onSettings(cmd, config.OneService, func(ctx context.Context, cfg *config.Config) error {
		return withService(ctx, cfg, func(service *ops.Service) error {
			s, err := service.Find(c.subscription)
			if err != nil {
				return err
			}
			c.selection.Stream.Subscription = s.Subscription
			c.selection.Stream.Secrets = s.Settings.Limits.Secrets
			return work(ctx, s)
		})
	})
}

func withService(ctx context.Context, cfg *config.Config, work func(*ops.Service) error) error {
	client, err := ops.Connect(cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	service, err := ops.FindService(ctx, client, cfg.Service)
	if err != nil {
		return err
	}
	return work(service)
}

// completeRegistered completes the name of a subscription from Redis. A shell has
// no place for an error.
func completeRegistered(cmd *cobra.Command, _ []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if cfg, err := config.Load(os.Environ(), config.OneService); err == nil {
		_ = withService(cmd.Context(), cfg, func(service *ops.Service) error {
			names = strings.Fields(printable(strings.Join(service.Names, " ")))
			return nil
		})
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
