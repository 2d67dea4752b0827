package verify

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"doorstep/internal/message"
)

// tolerance is how far from the present a signed time may be, here and in the
// vendors' libraries.
const tolerance = 5 * time.Minute

// A dialect is one sender's way of writing an HMAC-SHA256 signature. What is
// signed is the lead, the id and the time where there are any, each followed by
// the joint, and then the body.
type dialect struct {
	scheme message.Scheme

	signatureHeader string
	timeHeader      string
	idHeader        string

	separator string // between the entries of the signature header; empty if it has only one
	label     string // starts an entry that is a signature
	timeLabel string // starts the entry that is the time, if that has no header
	encode    func(dst, sum []byte) []byte

	lead, joint string
}

var dialects = []*dialect{
	{
		scheme: GitHub, signatureHeader: "X-Hub-Signature-256",
		label: "sha256=", encode: hex.AppendEncode,
	},
	{
		scheme: Stripe, signatureHeader: "Stripe-Signature",
		separator: ",", label: "v1=", timeLabel: "t=", encode: hex.AppendEncode, joint: ".",
	},
	{
		scheme: Slack, signatureHeader: "X-Slack-Signature", timeHeader: "X-Slack-Request-Timestamp",
		label: "v0=", encode: hex.AppendEncode, lead: "v0", joint: ":",
	},
	standardDialect("Webhook"),
	standardDialect("Svix"),
}

func standardDialect(brand string) *dialect {
	return &dialect{
		scheme: Standard, signatureHeader: brand + "-Signature", timeHeader: brand + "-Timestamp", idHeader: brand + "-Id",
		separator: " ", label: "v1,", encode: base64.StdEncoding.AppendEncode, joint: ".",
	}
}

func (d *dialect) expires() bool { return d.timeHeader != "" || d.timeLabel != "" }

// A proof is what a message's headers say in one dialect.
type proof struct {
	entries  []byte // the signature header; nil if there is none
	id, time []byte
	signedAt time.Time
}

// read returns the zero proof if h is not signed in this dialect.
func (d *dialect) read(h message.Header) (proof, error) {
	var values [3][]byte
	err := readHeaders(h, []string{d.signatureHeader, d.timeHeader, d.idHeader}, values[:])
	if err != nil || values[0] == nil {
		return proof{}, err
	}
	p := proof{entries: values[0], time: values[1], id: values[2]}
	if d.idHeader != "" && len(p.id) == 0 {
		return proof{}, unauthorized("the %s header is missing", d.idHeader)
	}
	if d.timeLabel != "" {
		p.time, _ = d.next(p.entries, d.timeLabel)
	}
	if d.expires() {
		seconds, err := strconv.ParseUint(string(p.time), 10, 40)
		if err != nil {
			return proof{}, unauthorized("the signature's timestamp is missing or not in Unix seconds")
		}
		p.signedAt = time.Unix(int64(seconds), 0)
	}
	return p, nil
}

// next returns the first entry that has the label, without it, and the entries
// after that one. The value is nil if there is none.
func (d *dialect) next(entries []byte, label string) (value, rest []byte) {
	for rest = entries; len(rest) > 0; {
		var entry []byte
		entry, rest, _ = bytes.Cut(rest, []byte(cmp.Or(d.separator, "\n"))) // no header holds a line break
		if value, ok := bytes.CutPrefix(bytes.TrimSpace(entry), []byte(label)); ok {
			return value, rest
		}
	}
	return nil, nil
}

// appendPreamble appends what is signed before the body.
func (d *dialect) appendPreamble(dst []byte, p proof) []byte {
	if d.lead != "" {
		dst = append(append(dst, d.lead...), d.joint...)
	}
	if d.idHeader != "" {
		dst = append(append(dst, p.id...), d.joint...)
	}
	return append(append(dst, p.time...), d.joint...)
}

// outside reports whether p is more than limit away from now. A signature
// without a time never is.
func (p proof) outside(limit time.Duration, now time.Time) bool {
	return p.time != nil && now.Sub(p.signedAt).Abs() > limit
}

// StaleHint returns advice if the app, answering with the given status, may have
// rejected an unverified message only because its signature had expired.
func StaleHint(m *message.Message, status int, attemptedAt time.Time) string {
	if m.Verified != "" || status/100 != 4 {
		return ""
	}
	for _, d := range dialects {
		if p, err := d.read(m.Header); err == nil && p.time != nil && attemptedAt.Sub(p.signedAt) > tolerance {
			return fmt.Sprintf(
				"its signature had expired by this attempt: set DOORSTEP_VERIFY=%s and DOORSTEP_SECRET so that Doorstep renews it, then redrive",
				d.scheme,
			)
		}
	}
	return ""
}
