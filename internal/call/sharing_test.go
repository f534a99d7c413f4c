package call_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
)

func TestOnlyStatementsAndResultsShareTheirEncoding(t *testing.T) {
	stream := &call.Stream{Node: "n1", Pragmas: map[string]string{"foreign_keys": "1"}}
	sent := &call.Request{Object: "a", IdempotencyKey: "key", Stream: stream, Ops: []*call.Op{{Statement: &call.Statement{Sql: []byte("SELECT 1")}}}}
	data, _ := sent.MarshalVT()
	request := new(call.Request)
	if err := request.UnmarshalSharing(data); err != nil || !proto.Equal(request, sent) {
		t.Fatal(request, err)
	}
	clear(data)
	if clear(sent.Ops[0].Statement.Sql); !proto.Equal(request, sent) {
		t.Fatalf("once its encoding was overwritten, the request was %v", request)
	}

	answered := &call.Response{ServedBy: "n1", Stream: stream, Results: []*call.Result{{Rows: &call.Rows{Values: []*call.Value{{Bytes: []byte("row")}}}}}}
	data, _ = answered.MarshalVT()
	response := new(call.Response)
	if err := response.UnmarshalSharing(data); err != nil || !proto.Equal(response, answered) {
		t.Fatal(response, err)
	}
	clear(data)
	if clear(answered.Results[0].Rows.Values[0].Bytes); !proto.Equal(response, answered) {
		t.Fatalf("once its encoding was overwritten, the response was %v", response)
	}
}
