package bucket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
)

const (
	s3Attempts   = 4
	s3MaxBackoff = 2 * time.Second
)

// newRetryer has none of the SDK's quota, which spares first attempts and refills only by successes.
func newRetryer() aws.Retryer {
	return retry.NewStandard(func(r *retry.StandardOptions) {
		r.MaxAttempts, r.MaxBackoff, r.RateLimiter = s3Attempts, s3MaxBackoff, ratelimit.None
		r.Retryables = append(r.Retryables, retry.RetryableHTTPStatusCode{
			Codes: map[int]struct{}{http.StatusTooManyRequests: {}, http.StatusConflict: {}},
		})
	})
}

// paced puts each attempt of one call through a pacer. An object's data keys are
// new each time, so the directory that they share stands for them.
func paced(p *pacer, key string) func(*s3.Options) {
	if strings.Count(key, "/") > 1 {
		key = path.Dir(key)
	}
	return func(o *s3.Options) { o.Retryer = pacedRetryer{o.Retryer, p, key} }
}

type pacedRetryer struct {
	aws.Retryer
	pacer *pacer
	key   string
}

// GetAttemptToken implements aws.RetryerV2.
func (r pacedRetryer) GetAttemptToken(ctx context.Context) (func(error) error, error) {
	if err := r.pacer.wait(ctx, r.key); err != nil {
		return nil, err
	}
	return func(err error) error {
		switch {
		case err == nil, isConflict(err):
			r.pacer.answered(r.key)
		case !errors.Is(ctx.Err(), context.Canceled):
			r.pacer.failed(r.key, err)
		}
		return nil
	}, nil
}

// sentOnce is for a conditional write: a retry after a lost answer would
// report that very write as a conflict (B3).
func sentOnce(o *s3.Options) {
	o.Retryer, o.HTTPClient = aws.NopRetryer{}, hangUpOnConflict{o.HTTPClient}
}

// hangUpOnConflict leaves the body of a 412 unread, which keeps its connection
// out of the pool. MinIO closes that connection unannounced, and the next Swap
// to take it would have an unknown outcome.
type hangUpOnConflict struct{ s3.HTTPClient }

func (c hangUpOnConflict) Do(request *http.Request) (*http.Response, error) {
	response, err := c.HTTPClient.Do(request)
	if err == nil && response.StatusCode == http.StatusPreconditionFailed {
		response.Body.Close()
		response.Body = http.NoBody
	}
	return response, err
}

// swapOutcome says what a failed conditional write means. Only the store's own
// refusal, or a request that never left, shows that nothing was written.
func swapOutcome(err error) error {
	status := httpStatus(err)
	dial, _ := errors.AsType[*net.OpError](err)
	switch {
	case isConflict(err):
		return ErrConflict
	case status == http.StatusTooManyRequests:
		return fmt.Errorf("%w: %w", ErrThrottled, err)
	case status >= 400 && status < 500 && status != http.StatusRequestTimeout, dial != nil && dial.Op == "dial", errors.Is(err, ErrThrottled):
		return err
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
}

// isConflict says that the store works, and the key is not as the request assumed.
func isConflict(err error) bool {
	status := httpStatus(err)
	return status == http.StatusPreconditionFailed || status == http.StatusConflict || errorCode(err) == "NoSuchKey"
}

// mayPass says that the same request may work a moment later.
func mayPass(err error) bool {
	// A machine that has just come up may have no route for a few seconds.
	if errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH) {
		return true
	}
	status := httpStatus(err)
	return status != http.StatusNotImplemented &&
		(status >= 500 || status == http.StatusTooManyRequests || errors.Is(err, ErrThrottled) || errors.Is(err, ErrOutcomeUnknown))
}

func httpStatus(err error) int {
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

func errorCode(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}
