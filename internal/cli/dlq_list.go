package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"doorstep/dlq"
	"doorstep/internal/message"
	"doorstep/internal/ops"
	"doorstep/internal/store"
)

// What the summary of a list shows at most.
const (
	summaryPaths = 10
	summaryRows  = 30
)

func (c *cli) list() *cobra.Command {
	return c.onSubscription(c.withLetterFlags(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List dead letters, and sum up their causes",
		Long: `List dead letters, oldest first, and end with their number by reason, status
and path. With --json there is one line for each letter, and no summary.`,
		Example: `  doorstep dlq list
  doorstep dlq list --reason exhausted --since 2h
  doorstep dlq list --json | jq -r .response | sort | uniq -c`,
	}), c.printList)
}

// printList has columns of fixed width, so that it can print as it reads.
func (c *cli) printList(ctx context.Context, _ *ops.Subscription) error {
	if c.asJSON {
		return c.printLetters(ctx, dlq.AppendBrief)
	}
	const row = "%-36s  %-20s  %-10s  %-6s  %-8s  %s\n"
	var summary dlq.Summary
	err := c.printLetters(ctx, func(text []byte, letter *store.Entry) []byte {
		summary.Add(letter)
		if summary.Total == 1 {
			text = fmt.Appendf(text, row, "ID", "DEAD AT", "REASON", "STATUS", "ATTEMPTS", "REQUEST")
		}
		request := clip(printable(letter.Message.Method+" "+string(message.PathOf(letter.Message.Target))), 60)
		if group := letter.Message.Group; group != "" {
			request += "  group " + clip(printable(group), 40)
		}
		return fmt.Appendf(text, row, letter.Message.ID, timestamp(letter.AddedAt), clip(printable(string(letter.Failure.Reason)), 10),
			statusText(letter.Failure.Status), strconv.Itoa(letter.Failure.Attempts), request)
	})
	if err == nil {
		_, err = fmt.Print(summaryText(&summary))
	}
	return err
}

func summaryText(summary *dlq.Summary) string {
	if summary.Total == 0 {
		return "No dead letters found.\n"
	}
	var t table
	t.row("", "COUNT", "REASON", "STATUS", "PATH")
	rest := 0
	for i, share := range summary.Shares(summaryPaths) {
		if i >= summaryRows {
			rest += share.Count
			continue
		}
		if share.Path == dlq.AnyPath {
			share.Path = "(other paths)"
		}
		t.row("", number(share.Count), string(share.Reason), statusText(share.Status), cmp.Or(share.Path, "-"))
	}
	if rest > 0 {
		t.row("", number(rest), "(others)")
	}
	return "\n" + counted(summary.Total, "dead letter") + ":\n" + t.String()
}

func statusText(status int) string {
	if status == 0 {
		return "-"
	}
	return strconv.Itoa(status)
}
