package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/call"
)

const (
	maxErrorBytes = 64 << 10
	// continueTimeout is how long an upload waits to be invited, where a proxy may never do so.
	continueTimeout = 5 * time.Second
)

// adminRequest is one call of an admin route.
type adminRequest struct {
	method string
	// object is empty for a route that is not about one. path follows it.
	object, path string
	query        url.Values
	// json is the body, unless there is an upload.
	json   any
	upload *upload
	// nameErr says that no object can have the name, so nothing is sent.
	nameErr error
	// harmless is set for a POST that changes nothing.
	harmless bool
	// belowObject is set for a route of the object's own URL, and not of /admin.
	belowObject bool
}

// call sends a request, and decodes its answer into result unless that is nil.
func (a Admin) call(ctx context.Context, r adminRequest, result any) error {
	response, err := a.send(ctx, r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if result == nil {
		result = new(struct{})
	}
	if err := json.NewDecoder(response.Body).Decode(result); err != nil {
		return r.unanswered(ctx, fmt.Errorf("read the answer: %w", err))
	}
	return nil
}

// send tries each node once, for as long as the request is known not to have run.
func (a Admin) send(ctx context.Context, r adminRequest) (*http.Response, error) {
	if r.nameErr != nil {
		return nil, r.nameErr
	}
	if a.client.life.Err() != nil {
		return nil, publicError(errClientClosed)
	}
	var reasons []string
	for _, base := range a.bases() {
		response, err := a.sendTo(ctx, base, r)
		if ErrorCode(err) != CodeUnavailable || ctx.Err() != nil || r.upload.begun() {
			return response, err
		}
		reasons = append(reasons, base+": "+message(err))
	}
	return nil, &Error{Code: CodeUnavailable, Message: strings.Join(reasons, "; ")}
}

// bases puts first the nodes that are known to answer, since a frozen one accepts connections.
func (a Admin) bases() []string {
	var answering, others []string
	for _, n := range a.client.nodes {
		if n.ready() != nil {
			answering = append(answering, n.url)
		} else {
			others = append(others, n.url)
		}
	}
	return append(answering, others...)
}

func (a Admin) sendTo(ctx context.Context, base string, r adminRequest) (*http.Response, error) {
	request, err := r.build(ctx, base)
	if err != nil {
		return nil, err
	}
	if a.client.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.client.token)
	}
	response, err := a.httpClient(r).Do(request)
	if err != nil {
		return nil, r.unanswered(ctx, err)
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	var body struct{ Code, Message string }
	if json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&body) == nil && body.Code != "" {
		return nil, &Error{Code: body.Code, Message: body.Message}
	}
	if response.StatusCode >= http.StatusInternalServerError {
		return nil, r.unanswered(ctx, errors.New("HTTP "+response.Status))
	}
	return nil, &Error{Code: CodeBadRequest, Message: fmt.Sprintf("%s answered HTTP %s, not as a Covey node would", base, response.Status)}
}

// httpClient gives a change a connection of its own. On one that the node had
// closed while it was idle, the outcome would be unknown for no reason.
func (a Admin) httpClient(r adminRequest) *http.Client {
	if r.method == http.MethodGet {
		return a.client.http
	}
	own, transport := *a.client.http, a.client.http.Transport.(*http.Transport).Clone()
	own.Transport, transport.DisableKeepAlives, transport.ExpectContinueTimeout = transport, true, continueTimeout
	return &own
}

func (r adminRequest) build(ctx context.Context, base string) (*http.Request, error) {
	target := base + "/admin"
	if r.belowObject {
		target = base + "/db/" + r.object
	} else if r.object != "" {
		target += "/objects/" + r.object
	}
	if target += r.path; len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	var body io.Reader
	header := http.Header{}
	if r.upload != nil {
		body = r.upload
		header.Set("Content-Type", "application/octet-stream")
		// The node can then refuse before gigabytes have been sent.
		header.Set("Expect", "100-continue")
	} else if r.json != nil {
		text, err := json.Marshal(r.json)
		if err != nil {
			return nil, &Error{Code: CodeBadRequest, Message: err.Error()}
		}
		body = bytes.NewReader(text)
		header.Set("Content-Type", "application/json")
	}
	request, err := http.NewRequestWithContext(ctx, r.method, target, body)
	if err == nil {
		request.Header = header
	}
	return request, err
}

// unanswered says what is known of a request that got no answer.
func (r adminRequest) unanswered(ctx context.Context, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if failure := r.upload.failure(); failure != nil {
		return failure
	}
	code := CodeOutcomeUnknown
	op, _ := errors.AsType[*net.OpError](err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		code = CodeBadRequest
	} else if r.method == http.MethodGet || r.harmless || r.upload.unfinished() || op != nil && op.Op == "dial" {
		code = CodeUnavailable
	}
	return &Error{Code: code, Message: err.Error(), cause: ctx.Err()}
}

// about returns a request for one of an object's routes.
func about(method, name, path string) adminRequest {
	folded, err := call.ObjectName(name)
	return adminRequest{method: method, object: folded, path: path, query: url.Values{}, nameErr: publicError(err)}
}

// underPrefix returns a request for one of a prefix's routes.
func underPrefix(method, prefix, path string) adminRequest {
	folded, err := call.NamePrefix(prefix)
	return adminRequest{method: method, path: "/prefixes/" + folded + path, nameErr: publicError(err)}
}
