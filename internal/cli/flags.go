package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"doorstep/internal/config"
	"doorstep/internal/message"
	"doorstep/internal/ops"
	"doorstep/internal/store"
	"doorstep/retry"
)

// one returns the function of a flag that sets a value.
func one[T any](value *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*value, err = parse(strings.TrimSpace(text))
		return err
	}
}

// several is one for a flag that can be repeated, and given a comma-separated list.
func several[T any](values *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) (failed error) {
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(strings.TrimSpace(item))
			*values, failed = append(*values, value), cmp.Or(failed, err)
		}
		return failed
	}
}

// parseName keeps an unset shell variable from widening what a command acts on.
func parseName(text string) (string, error) {
	if text == "" {
		return "", errors.New("must not be empty")
	}
	return text, nil
}

func (c *cli) subscriptionFlag(cmd *cobra.Command, complete cobra.CompletionFunc) {
	cmd.Flags().FuncP("subscription", "s", "the subscription's `NAME`, where there are several", one(&c.subscription, parseName))
	_ = cmd.RegisterFlagCompletionFunc("subscription", complete) // fails only for a flag that does not exist
}

// withLetterFlags adds the filters that the dlq commands share, and take in place of arguments.
func (c *cli) withLetterFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unexpected argument %q: choose letters with flags, such as --id", args[0])
		}
		return nil
	}
	flags, selection := cmd.Flags(), &c.selection
	flags.Func("id", "only the messages with this `ID`", several(&selection.IDs, message.ParseID))
	flags.Func(
		"reason",
		"only this `REASON`: "+strings.Join(reasonNames(), ", "),
		several(&selection.Reasons, config.OneOf(message.Reasons...)),
	)
	flags.Func("status", "only this last `STATUS`, such as 422 or 5xx; 0 for no answer", func(text string) error {
		statuses, err := retry.ParseStatuses(text)
		selection.Statuses = append(selection.Statuses, statuses...)
		return err
	})
	flags.Func("group", "only this `GROUP`; repeat it for more", func(text string) error { // a group may hold commas and spaces
		group, err := parseName(text)
		selection.Groups = append(selection.Groups, group)
		return err
	})
	c.spanFlags(cmd, store.DeadLetters, "since", "until", "dead-lettered")
	flags.Func("limit", "only the oldest `N` of those that match", one(&selection.Limit, config.Between(1, math.MaxInt32)))
	_ = cmd.RegisterFlagCompletionFunc("reason", cobra.FixedCompletions(reasonNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// spanFlags has cmd select from a stream, between two times that flags give.
func (c *cli) spanFlags(cmd *cobra.Command, kind store.StreamKind, first, last, event string) {
	now := time.Now()
	cmd.Flags().Func(first, event+" at or after this `TIME`: RFC 3339, a date in UTC, or an age such as 2h", func(text string) (err error) {
		c.selection.Since, _, err = parseTime(strings.TrimSpace(text), now)
		return err
	})
	cmd.Flags().Func(last, event+" at or before this `TIME`", func(text string) (err error) {
		_, c.selection.Until, err = parseTime(strings.TrimSpace(text), now)
		return err
	})
	cmd.PreRunE = func(*cobra.Command, []string) error {
		c.selection.Stream.Kind = kind
		if until := c.selection.Until; !until.IsZero() && until.Before(c.selection.Since) {
			return ops.Usagef("--%s is later than --%s", first, last)
		}
		return nil
	}
}

// parseTime returns the first and last instant that a text names: a date is a
// whole day, and a time without a fraction a whole second.
func parseTime(text string, now time.Time) (start, end time.Time, err error) {
	age, errAge := config.ParseDuration(text)
	day, errDay := time.Parse(time.DateOnly, text)
	start, err = time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	var length time.Duration
	switch {
	case errAge == nil, strings.EqualFold(text, "now"):
		start = now.Add(-age)
	case errDay == nil:
		start, length = day, 24*time.Hour
	case err != nil:
		return start, end, errors.New("must be a time such as 2026-03-01T14:30:00Z, a date such as 2026-03-01, or an age such as 2h")
	case !strings.ContainsAny(text, ".,"):
		length = time.Second
	}
	if start.Before(time.Unix(0, 0)) { // the zero Time would mean no bound
		start = time.Unix(0, 0)
	}
	return start, start.Add(max(length-1, 0)), nil
}

func reasonNames() (names []string) {
	for _, reason := range message.Reasons {
		names = append(names, string(reason))
	}
	return names
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimSuffix(text, "/s"), 64)
	if valid := err == nil && rate >= 0.001 && rate <= 1e9; !valid {
		return 0, errors.New("must be a number of messages a second, from 0.001")
	}
	return rate, nil
}
