package client

import (
	"context"
	"encoding/json"
	"fmt"
)

// failureLine is part of every line of a long order's answer, any of which may be its error.
type failureLine struct{ Code, Message string }

func (l failureLine) err() error {
	if l.Code == "" {
		return nil
	}
	return &Error{Code: l.Code, Message: l.Message}
}

// followLines sends a request, and gives the lines of its answer to take until that has had the last.
// early words an answer that ends before then.
func followLines[L interface{ err() error }](ctx context.Context, a Admin, request adminRequest, early func(error) error, take func(L) (last bool)) error {
	response, err := a.send(ctx, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; {
		var line L
		if err := lines.Decode(&line); err != nil {
			return early(err)
		}
		if err := line.err(); err != nil || take(line) {
			return err
		}
	}
}

func brokenOff(ctx context.Context, code, work string) func(error) error {
	return func(err error) error {
		return &Error{Code: code, Message: fmt.Sprintf("the %s was cut short: %v", work, err), cause: ctx.Err()}
	}
}
