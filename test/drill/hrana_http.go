package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strings"

	"github.com/coveydb/covey/client"
)

// hranaHTTP speaks Hrana over HTTP to one node, and repeats nothing.
type hranaHTTP struct {
	url, token string
	http       *http.Client
}

type pipelineAnswer struct {
	client.Error
	Baton   *string
	Results []hranaResult
}

func (h hranaHTTP) exec(ctx context.Context, op *operation, sql string, args ...int64) (table, error) {
	return h.stream(ctx, op)(true, sql, args...)
}

func (h hranaHTTP) transact(ctx context.Context, op *operation, begin string, body func(execute) error) error {
	return h.stream(ctx, op).transact(begin, body)
}

func (h hranaHTTP) stream(ctx context.Context, op *operation) hranaStream {
	var baton *string
	return func(last bool, sql string, args ...int64) (table, error) {
		if sql == "ROLLBACK" && baton == nil {
			return nil, nil
		}
		requests := []map[string]any{hranaExecute(sql, args)}
		if last {
			requests = append(requests, map[string]any{"type": "close"})
		}
		answer, err := h.post(ctx, op, map[string]any{"baton": baton, "requests": requests})
		switch {
		case err != nil:
			return nil, err
		case answer.Code != "":
			return nil, &answer.Error
		case len(answer.Results) != len(requests):
			return nil, malformed("%d results for %d requests", len(answer.Results), len(requests))
		case answer.Baton != nil:
			baton = answer.Baton
		}
		return answer.Results[0].table()
	}
}

func (h hranaHTTP) post(ctx context.Context, op *operation, message any) (answer pipelineAnswer, err error) {
	body, err := json.Marshal(message)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url+"/db/"+op.Object+"/v3/pipeline", bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	if h.token != "" {
		request.Header.Set("Authorization", "Bearer "+h.token)
	}
	response, err := h.http.Do(request)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return answer, notSent(err)
	} else if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	op.ServedBy, op.Role, _ = strings.Cut(response.Header.Get("Covey-Served-By"), "; role=")
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}
