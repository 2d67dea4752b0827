// Package aws serves pull subscriptions in the JSON protocol of Amazon SQS. It
// only translates: a receive is a claim, the visibility timeout is the lease,
// and a delete is the acknowledgement.
package aws

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	"github.com/rs/zerolog"
	"github.com/valyala/fasthttp"

	"doorstep/internal/logs"
	"doorstep/internal/socket"
)

const (
	contentType  = "application/x-amz-json-1.0"
	targetHeader = "X-Amz-Target" // names the operation
)

// The limits of SQS.
const (
	maxBatch             = 10
	maxEntryID           = 80
	maxWaitSeconds       = 20
	maxVisibilitySeconds = 12 * 60 * 60
)

// An API answers SQS clients.
type API struct {
	Serving    context.Context // long polls end with it
	Queues     []*Queue
	IngestOnly bool // ReceiveMessage is refused
	Panics     logs.Panics
	Log        zerolog.Logger
}

// A request has the parameters of all operations. Each reads its own.
type request struct {
	QueueURL string `json:"QueueUrl"`

	QueueName, QueueNamePrefix, NextToken string
	MaxResults                            *int

	MaxNumberOfMessages, WaitTimeSeconds, VisibilityTimeout            *int
	AttributeNames, MessageAttributeNames, MessageSystemAttributeNames []string

	ReceiptHandle string
	Entries       []entry
}

// An operation writes its answer, unless it returns a fault.
type operation func(*API, *fasthttp.RequestCtx, *request) *fault

var operations = map[string]operation{
	"AmazonSQS.ReceiveMessage":               onQueue((*API).receiveMessage),
	"AmazonSQS.DeleteMessage":                onQueue(single(deleteMessages)),
	"AmazonSQS.DeleteMessageBatch":           onQueue(batch(deleteMessages)),
	"AmazonSQS.ChangeMessageVisibility":      onQueue(single(changeVisibility)),
	"AmazonSQS.ChangeMessageVisibilityBatch": onQueue(batch(changeVisibility)),
	"AmazonSQS.GetQueueAttributes":           onQueue((*API).getQueueAttributes),
	"AmazonSQS.GetQueueUrl":                  (*API).getQueueURL,
	"AmazonSQS.ListQueues":                   (*API).listQueues,
}

// Handle answers one request.
func (a *API) Handle(ctx *fasthttp.RequestCtx) {
	ctx.SetContentType(contentType)
	var f *fault
	err := a.Panics.Contain(func() error {
		f = a.serve(ctx)
		return nil
	})
	if err != nil {
		ctx.ResetBody()
		f = internalFailure.because("Doorstep failed: see its log")
	}
	if f != nil {
		a.Log.Debug().Str("code", f.code).Msg("refused an SQS request")
		f.write(ctx)
	}
}

func (a *API) serve(ctx *fasthttp.RequestCtx) *fault {
	header := &ctx.Request.Header
	// Nothing checks a signature, so a page in a local browser must be kept out. It
	// sends Origin, or else reaches loopback under a name of its own.
	if len(header.PeekAll(fasthttp.HeaderOrigin)) > 0 || !socket.IsLoopback((&url.URL{Host: string(header.Host())}).Hostname()) {
		return accessDenied.because(
			"Doorstep's SQS API takes no request with an Origin header, or whose Host is not localhost or a loopback address",
		)
	}
	target := header.Peek(targetHeader)
	if len(target) == 0 || !header.IsPost() {
		return unsupportedOperation.because(
			"Doorstep speaks only the JSON protocol of SQS, a POST with X-Amz-Target: use an AWS SDK from 2024 or later",
		)
	}
	operate, ok := operations[string(target)]
	if !ok {
		return unsupportedOperation.because("Doorstep does not support %.80q. Its queues are filled by pushes and set up by its settings; "+
			"clients can receive, delete, change visibility, and call GetQueueUrl, ListQueues and GetQueueAttributes", target)
	}
	var r request
	err := json.Unmarshal(ctx.PostBody(), &r)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return invalidParameter.because("%s has the wrong type", wrong.Field)
	}
	if err != nil {
		return malformed.because("the request's body is not a JSON object")
	}
	return operate(a, ctx, &r)
}

func writeJSON[T any](ctx *fasthttp.RequestCtx, answer T) {
	_ = json.NewEncoder(ctx).Encode(answer) // strings, written to memory
}

// within returns a parameter's value, or the fallback if it is absent.
func within(name string, value *int, least, most, fallback int) (int, *fault) {
	switch {
	case value == nil:
		return fallback, nil
	case *value < least || *value > most:
		return 0, invalidParameter.because("%s must be from %d to %d", name, least, most)
	default:
		return *value, nil
	}
}

// A kind is one of the errors of SQS. Clients choose the type of their error by
// its shape, and report its code, which is its name in the older query protocol.
type kind struct {
	status      int
	shape, code string
}

const legacy = "AWS.SimpleQueueService."

var (
	queueDoesNotExist    = kind{400, "QueueDoesNotExist", legacy + "NonExistentQueue"}
	invalidHandle        = kind{400, "ReceiptHandleIsInvalid", "ReceiptHandleIsInvalid"}
	notInFlight          = kind{400, "MessageNotInflight", legacy + "MessageNotInflight"}
	emptyBatch           = kind{400, "EmptyBatchRequest", legacy + "EmptyBatchRequest"}
	tooManyEntries       = kind{400, "TooManyEntriesInBatchRequest", legacy + "TooManyEntriesInBatchRequest"}
	entryIDsNotDistinct  = kind{400, "BatchEntryIdsNotDistinct", legacy + "BatchEntryIdsNotDistinct"}
	invalidEntryID       = kind{400, "InvalidBatchEntryId", legacy + "InvalidBatchEntryId"}
	unsupportedOperation = kind{400, "UnsupportedOperation", legacy + "UnsupportedOperation"}
	invalidAttributeName = kind{400, "InvalidAttributeName", "InvalidAttributeName"}
	invalidParameter     = kind{400, "InvalidParameterValueException", "InvalidParameterValue"}
	missingParameter     = kind{400, "MissingRequiredParameterException", "MissingParameter"}
	malformed            = kind{400, "SerializationException", "MalformedInput"}
	accessDenied         = kind{403, "AccessDeniedException", "AccessDenied"}
	internalFailure      = kind{500, "InternalFailure", "InternalFailure"}
	serviceUnavailable   = kind{503, "ServiceUnavailable", "ServiceUnavailable"}
)

// A fault is the failure of a request, or of one entry of a batch.
type fault struct {
	kind
	message string
}

func (k kind) because(format string, args ...any) *fault {
	return &fault{k, fmt.Sprintf(format, args...)}
}

// storeUnavailable gives no detail: the link logs outages.
var storeUnavailable = serviceUnavailable.because("Doorstep cannot use its Redis just now: try again")

func (f *fault) write(ctx *fasthttp.RequestCtx) {
	blamed := "Sender"
	ctx.SetStatusCode(f.status)
	if f.status >= fasthttp.StatusInternalServerError {
		blamed = "Receiver"
	}
	if len(ctx.Request.Header.Peek(targetHeader)) == 0 { // a client of the query protocol reads only XML
		ctx.SetContentType("text/xml")
		fmt.Fprintf(ctx, "<ErrorResponse><Error><Type>%s</Type><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>\n",
			blamed, f.code, fasthttp.AppendHTMLEscape(nil, f.message))
		return
	}
	ctx.Response.Header.Set("X-Amzn-Query-Error", f.code+";"+blamed)
	writeJSON(ctx, map[string]string{"__type": "com.amazonaws.sqs#" + f.shape, "message": f.message})
}
