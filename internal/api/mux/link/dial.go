package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/coveydb/covey/internal/api/mux/wire"
	"github.com/coveydb/covey/internal/call"
)

const maxRefusalBytes = 4 << 10

// Dial connects to the node at a base URL, with a client that speaks HTTP/1.1.
// The context covers the handshake alone. If the node answers with a refusal,
// the error is a *call.Failure.
func Dial(ctx context.Context, client *http.Client, base, token string) (*Link, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+wire.Path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", wire.Protocol)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if err != nil {
		return nil, err
	}
	socket, upgraded := response.Body.(io.ReadWriteCloser)
	if !upgraded || response.StatusCode != http.StatusSwitchingProtocols {
		defer response.Body.Close()
		return nil, refusal(response)
	}
	name, nameErr := url.QueryUnescape(response.Header.Get(wire.NodeHeader))
	limit, limitErr := strconv.Atoi(response.Header.Get(wire.MaxRequestHeader))
	if got := response.Header.Get("Upgrade"); got != wire.Protocol || nameErr != nil || limitErr != nil {
		socket.Close()
		return nil, call.Fail(call.CodeBadRequest, "the server answered with %q, and this driver speaks %s", got, wire.Protocol)
	}
	return open(socket, name, limit), nil
}

func refusal(response *http.Response) error {
	if response.StatusCode == http.StatusSwitchingProtocols {
		return call.Fail(call.CodeBadRequest, "the answer came without its Upgrade or Connection header, so a proxy on the way dropped it: have the proxy pass both on")
	}
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		return call.Fail(call.CodeUnavailable, "%s", explain(response).Message)
	}
	return explain(response)
}

func explain(response *http.Response) *call.Failure {
	var body struct{ Code, Message string }
	err := json.NewDecoder(io.LimitReader(response.Body, maxRefusalBytes)).Decode(&body)
	if err == nil && body.Code != "" {
		return &call.Failure{Code: body.Code, Message: body.Message}
	}
	status := fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	return call.Fail(call.CodeBadRequest, "%s in place of an upgrade: check the URL's scheme and port, and that any proxy passes Upgrade on", status)
}
