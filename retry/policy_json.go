package retry

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"
)

// What SNS allows an HTTP/S subscription.
const (
	snsMaxRetries = 100
	snsMaxSeconds = 3600 // of one delay, and of all together
	liftLimits    = "; POLICY_LIMITS=off lifts SNS's limits"
)

// What is allowed without SNS's limits. Counts fit 32 bits, and a delay with
// jitter is far from overflowing a Duration.
const (
	mostRetries = math.MaxInt32
	mostSeconds = 365 * 24 * 60 * 60
)

// subscriptionForm is a subscription's DeliveryPolicy or EffectiveDeliveryPolicy.
type subscriptionForm struct {
	Retry    *retryBlock    `json:"healthyRetryPolicy"`
	Throttle *throttleBlock `json:"throttlePolicy"`

	// Accepted and ignored: these are deprecated, or the sender's business.
	Sickly     json.RawMessage `json:"sicklyRetryPolicy"`
	Guaranteed bool            `json:"guaranteed"`
	Request    json.RawMessage `json:"requestPolicy"`
}

// topicForm is the same policy as a topic spells it.
type topicForm struct {
	HTTP struct {
		Retry    *retryBlock    `json:"defaultHealthyRetryPolicy"`
		Throttle *throttleBlock `json:"defaultThrottlePolicy"`

		Sickly      json.RawMessage `json:"defaultSicklyRetryPolicy"`
		NoOverrides bool            `json:"disableSubscriptionOverrides"`
		Request     json.RawMessage `json:"defaultRequestPolicy"`
	} `json:"http"`
}

type retryBlock struct {
	MinDelay  float64 `json:"minDelayTarget"`
	MaxDelay  float64 `json:"maxDelayTarget"`
	Retries   int64   `json:"numRetries"`
	Immediate int64   `json:"numNoDelayRetries"`
	Pre       int64   `json:"numMinDelayRetries"`
	Post      int64   `json:"numMaxDelayRetries"`
	Curve     string  `json:"backoffFunction"`
}

type throttleBlock struct {
	PerSecond *float64 `json:"maxReceivesPerSecond"`
}

func parsePolicyJSON(text string, snsLimits bool) (Policy, error) {
	// The AWS CLI prints a policy as a JSON string, with its quotes escaped.
	var unescaped string
	if json.Unmarshal([]byte(`"`+strings.Trim(text, `"`)+`"`), &unescaped) == nil {
		text = unescaped
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &members); err != nil {
		return Policy{}, fmt.Errorf("not valid JSON (did a shell remove its quotes?): %w", err)
	}

	// Decoding leaves AWS's defaults wherever a member is missing or null.
	block := retryBlock{MinDelay: 20, MaxDelay: 20, Retries: 3, Curve: "linear"}
	var throttle throttleBlock
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	var err error
	if _, isTopic := members["http"]; isTopic {
		var form topicForm
		form.HTTP.Retry, form.HTTP.Throttle = &block, &throttle
		err = decoder.Decode(&form)
	} else {
		err = decoder.Decode(&subscriptionForm{Retry: &block, Throttle: &throttle})
	}
	if err != nil {
		return Policy{}, inJSONTerms(err)
	}

	policy, err := block.policy(snsLimits)
	if err != nil {
		return Policy{}, err
	}
	policy.Throttle, err = throttle.rate(snsLimits)
	return policy, err
}

// inJSONTerms rewords a decoding error, which speaks of Go's types.
func inJSONTerms(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		want := map[reflect.Kind]string{
			reflect.Bool:    "true or false",
			reflect.Float64: "a number, without quotes",
			reflect.Int64:   "a whole number, without quotes",
			reflect.String:  "a string",
			reflect.Struct:  "an object",
		}
		return fmt.Errorf("%s must be %s", mismatch.Field, want[mismatch.Type.Kind()])
	}
	return fmt.Errorf("not an SNS DeliveryPolicy: %s", strings.Replace(err.Error(), "json: unknown field", "unknown member", 1))
}

func (b retryBlock) policy(snsLimits bool) (Policy, error) {
	if err := b.check(); err != nil {
		return Policy{}, err
	}
	p := Policy{
		Name:      "json",
		immediate: int(b.Immediate),
		pre:       int(b.Pre),
		backoff:   int(b.Retries - b.Immediate - b.Pre - b.Post),
		post:      int(b.Post),
		minDelay:  fromSeconds(b.MinDelay),
		maxDelay:  fromSeconds(b.MaxDelay),
		curve:     curves[strings.ToLower(b.Curve)],
	}
	if p.curve == nil {
		return Policy{}, errors.New("backoffFunction must be linear, arithmetic, geometric or exponential")
	}
	if !snsLimits {
		return p, nil
	}
	switch total := p.Total().Round(time.Millisecond).Seconds(); {
	case b.Retries > snsMaxRetries:
		return Policy{}, fmt.Errorf("numRetries must be at most %d"+liftLimits, snsMaxRetries)
	case b.MinDelay < 1 || b.MaxDelay > snsMaxSeconds || !isWhole(b.MinDelay) || !isWhole(b.MaxDelay):
		return Policy{}, fmt.Errorf("minDelayTarget and maxDelayTarget must be whole seconds from 1 to %d"+liftLimits, snsMaxSeconds)
	case total > snsMaxSeconds:
		return Policy{}, fmt.Errorf(
			"the delays add up to %.0f seconds, and must total at most %d"+liftLimits,
			math.Ceil(total),
			snsMaxSeconds,
		)
	}
	return p, nil
}

// check reports what makes no sense under any limits.
func (b retryBlock) check() error {
	switch phases := b.Immediate + b.Pre + b.Post; {
	case min(b.Retries, b.Immediate, b.Pre, b.Post) < 0 || max(b.Retries, b.Immediate, b.Pre, b.Post) > mostRetries:
		return fmt.Errorf("numRetries and the count of each phase must be from 0 to %d", mostRetries)
	case phases > b.Retries:
		return fmt.Errorf(
			"numRetries (%d) must cover numNoDelayRetries, numMinDelayRetries and numMaxDelayRetries (%d together)",
			b.Retries,
			phases,
		)
	case b.MinDelay < 0 || b.MaxDelay > mostSeconds:
		return errors.New("minDelayTarget and maxDelayTarget are seconds, and cannot be negative or over a year")
	case b.MinDelay > b.MaxDelay:
		return fmt.Errorf("minDelayTarget (%g) must not exceed maxDelayTarget (%g); each is 20 unless given", b.MinDelay, b.MaxDelay)
	}
	return nil
}

func (b throttleBlock) rate(snsLimits bool) (float64, error) {
	const slowest, fastest = 0.001, 1e9
	switch {
	case b.PerSecond == nil:
		return 0, nil
	case *b.PerSecond < slowest || *b.PerSecond > fastest:
		return 0, errors.New(
			"maxReceivesPerSecond must be from 1 (0.001 with POLICY_LIMITS=off) to a billion; leave it out for no throttle",
		)
	case snsLimits && !isWhole(*b.PerSecond):
		return 0, errors.New("maxReceivesPerSecond must be a whole number" + liftLimits)
	}
	return *b.PerSecond, nil
}

func isWhole(x float64) bool { return x == math.Trunc(x) }
