package dlq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"doorstep/internal/content"
	"doorstep/internal/message"
	"doorstep/internal/store"
)

// arrivalFor routes an entry by the destination's rules, as a push would be. It
// returns an error for one that must stay where it is.
func (r *Resend) arrivalFor(ctx context.Context, e *store.Entry) (*store.Arrival, error) {
	if err := checkSendable(e); err != nil {
		return nil, err
	}
	arrival := &store.Arrival{Message: e.Whole()}
	m := &arrival.Message
	rules := content.Rules{GroupBy: r.Rules.GroupBy} // never DedupBy: only a sender's repeat is a duplicate
	if r.Selection.Stream.Kind == store.Archive {
		m.Origin, rules.Filter = message.Replay, r.Rules.Filter
	} else {
		m.Origin, arrival.Redriven = message.Redrive, e
	}
	if r.Into != nil && r.Into.Name != r.Selection.Stream.Name {
		m.Prefix = 0 // it was the source's
	}
	var c content.Content
	defer c.Close()
	if err := c.Open(context.WithoutCancel(ctx), m, r.Memory); err != nil {
		return nil, err
	}
	reading := rules.Apply(&c)
	arrival.Verdict = reading.Verdict

	unkeyed := reading.Verdict.Fate == message.Dead && reading.Verdict.Failure.Reason == message.Unkeyed
	orderedAlike := !rules.GroupBy.IsZero() && rules.GroupBy.Equal(r.SourceGroupBy)
	switch {
	case reading.Verdict.Fate != message.Queued && !unkeyed:
	case orderedAlike && m.Group != "" && (reading.Group == m.Group || unkeyed):
		arrival.Verdict = message.Verdict{Fate: message.Queued} // with the group and the sequence that it had
	case unkeyed && m.Origin == message.Redrive:
		return nil, fmt.Errorf("it has no %s, which GROUP_BY needs", rules.GroupBy)
	default:
		m.Group, m.Sequence = reading.Group, 0
	}
	return arrival, nil
}

// checkSendable says why an entry cannot go to the app. Deliveries copy the request
// line and the headers to the wire as they are, and an entry that was added by
// hand has passed none of the checks that a push does.
func checkSendable(e *store.Entry) error {
	if e.Message.Method == "" && e.Failure.Reason == message.Corrupt {
		return errors.New("it is corrupt, and holds no request")
	}
	if !e.Foreign {
		return nil
	}
	if err := checkRequest(new(e.Whole())); err != nil {
		return fmt.Errorf("it was added by hand, and %w", err)
	}
	return nil
}

var (
	targetForm     = regexp.MustCompile(`^[^\x00-\x20\x7f]+$`)
	headerLineForm = regexp.MustCompile(`^[^:]+:[^\x00-\x08\x0a-\x1f\x7f]*\r\n$`)
)

func checkRequest(m *message.Message) error {
	_, errPath := message.AppendLoosePath(nil, m.Target)
	switch {
	case m.ID == message.ID{}:
		return errors.New("its id is not a UUID")
	case m.ReceivedAt.UnixMilli() < 0:
		return errors.New("its received_at is not an RFC 3339 time")
	case !slices.Contains(message.PushMethods, m.Method):
		return errors.New("its method is not POST, PUT, PATCH or DELETE")
	case errPath != nil || !targetForm.Match(m.Target):
		return errors.New("its uri is not a plain path such as /hooks?a=1")
	case m.Sequence < 0:
		return errors.New("its sequence is negative")
	}
	for line := range bytes.Lines(m.Header) {
		name, _, _ := bytes.Cut(line, []byte(":"))
		if !headerLineForm.Match(line) || !message.IsHeaderName(string(name)) {
			return errors.New(`its headers are not lines of "Name: value", each ending in CRLF`)
		}
		if message.IsReserved(name) {
			return fmt.Errorf("it has the header %s, which only Doorstep may set", name)
		}
	}
	return nil
}
