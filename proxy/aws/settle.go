package aws

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"regexp"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"doorstep/internal/message"
	"doorstep/internal/store"
)

// An entry names one received message.
type entry struct {
	ID                string `json:"Id"`
	ReceiptHandle     string
	VisibilityTimeout *int

	fault *fault
}

// An action is done to entries in one round trip. It gives each entry that fails
// its fault; its error is that of them all.
type action func(*Queue, []entry) error

// deleteMessages succeeds for a stale handle, as a repeated delete must.
func deleteMessages(q *Queue, entries []entry) error {
	var leases []*store.Lease
	for i := range entries {
		var lease *store.Lease
		lease, entries[i].fault = q.leaseOf(entries[i].ReceiptHandle)
		if lease != nil {
			leases = append(leases, lease)
		}
	}
	return q.Puller.Delete(leases)
}

func changeVisibility(q *Queue, entries []entry) error {
	var changed []*entry
	var extensions []store.Extension
	for i := range entries {
		e := &entries[i]
		lease, badHandle := q.leaseOf(e.ReceiptHandle)
		visibility, badTimeout := visibilityOf(e.VisibilityTimeout, 0) // the SDK for Go leaves 0 out of a batch
		e.fault = cmp.Or(badHandle, badTimeout)
		if e.fault == nil {
			changed, extensions = append(changed, e), append(extensions, store.Extension{Lease: lease, For: visibility})
		}
	}
	lost, err := q.Store.Extend(context.Background(), extensions...)
	for _, i := range lost {
		changed[i].fault = notInFlight.because("the message has been deleted, dead-lettered or received again")
	}
	return err
}

func visibilityOf(seconds *int, fallback time.Duration) (time.Duration, *fault) {
	if seconds == nil {
		return fallback, nil
	}
	n, f := within("VisibilityTimeout", seconds, 0, maxVisibilitySeconds, 0)
	return time.Duration(n) * time.Second, f
}

func single(act action) queueOperation {
	return func(_ *API, ctx *fasthttp.RequestCtx, r *request, q *Queue) *fault {
		entries := []entry{{ReceiptHandle: r.ReceiptHandle, VisibilityTimeout: r.VisibilityTimeout}}
		if err := act(q, entries); err != nil {
			return storeUnavailable
		}
		if entries[0].fault == nil {
			ctx.SetBodyString("{}")
		}
		return entries[0].fault
	}
}

// An entryResult is an entry's part of the answer to a batch.
type entryResult struct {
	ID            string `json:"Id"`
	Code, Message string `json:",omitempty"`
	SenderFault   bool   `json:",omitempty"`
}

func batch(act action) queueOperation {
	return func(_ *API, ctx *fasthttp.RequestCtx, r *request, q *Queue) *fault {
		if f := checkBatch(r.Entries); f != nil {
			return f
		}
		if err := act(q, r.Entries); err != nil {
			return storeUnavailable
		}
		answer := struct{ Successful, Failed []entryResult }{make([]entryResult, 0, len(r.Entries)), []entryResult{}}
		for _, e := range r.Entries {
			if e.fault == nil {
				answer.Successful = append(answer.Successful, entryResult{ID: e.ID})
			} else {
				answer.Failed = append(
					answer.Failed,
					entryResult{ID: e.ID, Code: e.fault.code, Message: e.fault.message, SenderFault: true},
				)
			}
		}
		writeJSON(ctx, answer)
		return nil
	}
}

var entryID = regexp.MustCompile(`^[\w-]+$`)

func checkBatch(entries []entry) *fault {
	if len(entries) == 0 {
		return emptyBatch.because("a batch needs at least one entry")
	}
	if len(entries) > maxBatch {
		return tooManyEntries.because("a batch has at most %d entries, and this one has %d", maxBatch, len(entries))
	}
	for i, e := range entries {
		if len(e.ID) > maxEntryID || !entryID.MatchString(e.ID) {
			return invalidEntryID.because("an entry's Id must be 1 to %d letters, digits, hyphens and underscores", maxEntryID)
		}
		if slices.ContainsFunc(entries[:i], func(earlier entry) bool { return earlier.ID == e.ID }) {
			return entryIDsNotDistinct.because("the Id %s is repeated", e.ID)
		}
	}
	return nil
}

// A receipt handle is, in URL-safe base64,
//
//	checksum  message id  the lease's handle
//
// The checksum starts from the queue's name. It tells a handle that is cut
// short, or is another queue's, from a stale one, whose delete would succeed.
const (
	idOffset    = crc32.Size
	leaseOffset = idOffset + len(message.ID{})
)

func (q *Queue) appendHandle(dst []byte, lease *store.Lease) []byte {
	raw := make([]byte, idOffset, 192)
	raw = append(append(raw, lease.Message.ID[:]...), lease.Handle()...)
	binary.BigEndian.PutUint32(raw, q.checksum(raw))
	return base64.RawURLEncoding.AppendEncode(dst, raw)
}

// leaseOf returns the lease of a handle. Of its message it has only the id.
func (q *Queue) leaseOf(handle string) (*store.Lease, *fault) {
	if handle == "" {
		return nil, missingParameter.because("ReceiptHandle is missing")
	}
	raw, err := base64.RawURLEncoding.DecodeString(handle)
	if err != nil || len(raw) <= leaseOffset || binary.BigEndian.Uint32(raw) != q.checksum(raw) {
		return nil, invalidHandle.because("this is not a receipt handle of queue %s", q.Store.Name)
	}
	lease := store.LeaseOf(string(raw[leaseOffset:]))
	lease.Message.ID = message.ID(raw[idOffset:])
	return lease, nil
}

func (q *Queue) checksum(raw []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(q.Store.Name)), crc32.IEEETable, raw[idOffset:])
}
