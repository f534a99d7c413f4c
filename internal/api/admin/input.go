package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/call"
)

const maxBodyBytes = 16 << 10

func badRequest(format string, args ...any) error {
	return call.Fail(call.CodeBadRequest, format, args...)
}

// query reads a request's parameters, and keeps the first error for done.
type query struct {
	values url.Values
	known  []string
	err    error
}

func readQuery(r *http.Request) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{values: values}
	if err != nil {
		q.fail("the query cannot be read: %v", err)
	}
	return q
}

func (q *query) fail(format string, args ...any) { q.err = cmp.Or(q.err, badRequest(format, args...)) }

func (q *query) text(key string) string {
	q.known = append(q.known, key)
	if len(q.values[key]) > 1 {
		q.fail("%s is given more than once", key)
	}
	return q.values.Get(key)
}

// flag is true for a key with no value, as in ?load.
func (q *query) flag(key string) bool {
	text := q.text(key)
	if text == "" {
		return q.values.Has(key)
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		q.fail("%s is true or false, not %q", key, text)
	}
	return value
}

func (q *query) limit(usual, most int) int { return q.count("limit", usual, most) }

func (q *query) count(key string, usual, most int) int {
	text := q.text(key)
	if text == "" {
		return usual
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < 1 || value > most {
		q.fail("%s is a number from 1 to %d, not %q", key, most, text)
	}
	return value
}

// partialName is empty, or else the beginning of some name.
func (q *query) partialName(key string) string {
	text := q.text(key)
	if text == "" {
		return ""
	}
	name, err := call.ObjectName(text)
	if err != nil {
		q.err = cmp.Or(q.err, error(call.Fail(call.CodeInvalidName, "%s: %v", key, err)))
	}
	return name
}

// moment is zero if the key is absent.
func (q *query) moment(key string) time.Time {
	text := q.text(key)
	if !q.values.Has(key) {
		return time.Time{}
	}
	at, err := call.ParseTime(text, time.Now())
	q.err = cmp.Or(q.err, err)
	return at
}

// done refuses a parameter that was not read, so that a typo cannot change what an order means.
func (q *query) done() error {
	for _, key := range slices.Sorted(maps.Keys(q.values)) {
		if !slices.Contains(q.known, key) {
			q.fail("there is no parameter %q here: this route takes %s", key, cmp.Or(strings.Join(q.known, ", "), "none"))
		}
	}
	return q.err
}

// readBody decodes the JSON object of a route that takes no parameters. No body is an empty object.
func readBody(r *http.Request, into any) error { return readBodyUpTo(r, maxBodyBytes, into) }

func readBodyUpTo(r *http.Request, maxBytes int, into any) error {
	if err := readQuery(r).done(); err != nil {
		return err
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, int64(maxBytes)+1))
	switch {
	case err != nil:
		return badRequest("the body cannot be read: %v", err)
	case len(body) > maxBytes:
		return call.Fail(call.CodeLimitExceeded, "the body of an admin request is limited to %d bytes", maxBytes)
	case len(bytes.TrimSpace(body)) == 0:
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return badRequest("%s cannot be a JSON %s", cmp.Or(wrong.Field, "the body"), wrong.Value)
	}
	if err != nil {
		return badRequest("the body is not the JSON object that this route takes: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return badRequest("the body goes on after its JSON object")
	}
	return nil
}
