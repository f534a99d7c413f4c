package hrana

import (
	"bufio"
	"math"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	pb "github.com/coveydb/covey/internal/api/hrana/hranapb"
	"github.com/coveydb/covey/internal/call"
)

func wire(m proto.Message) string { return string(must(proto.Marshal(m))) }

// unwire is strict about UTF-8, as clients are.
func unwire[M proto.Message](t *testing.T, data string, m M) M {
	t.Helper()
	if err := proto.Unmarshal([]byte(data), m); err != nil {
		t.Fatalf("%v in %q", err, data)
	}
	return m
}

func protoPipeline(stmt *pb.Stmt) *pb.PipelineRequest {
	return &pb.PipelineRequest{Requests: []*pb.StreamRequest{
		{Request: &pb.StreamRequest_Execute_{Execute: &pb.StreamRequest_Execute{Stmt: stmt}}},
		{Request: &pb.StreamRequest_Close{Close: &pb.Empty{}}},
	}}
}

func protoBatch(sql string) *pb.Batch {
	return &pb.Batch{Steps: []*pb.Batch_Step{{Stmt: &pb.Stmt{Sql: &sql}}}}
}

var protoOpenStream = &pb.SocketRequest{Request: &pb.SocketRequest_OpenStream{OpenStream: &pb.SocketRequest_Stream{StreamId: 1}}}

func protoExecute(sql string) *pb.SocketRequest {
	return &pb.SocketRequest{RequestId: -3, Request: &pb.SocketRequest_Execute_{Execute: &pb.SocketRequest_Execute{StreamId: 1, Stmt: &pb.Stmt{Sql: &sql}}}}
}

func (c *wsClient) protoExchange(m *pb.ClientMsg) *pb.ServerMsg {
	if err := c.conn.Write(c.ctx, websocket.MessageBinary, []byte(wire(m))); err != nil {
		c.t.Fatal(err)
	}
	return unwire(c.t, c.read().want(200).body, new(pb.ServerMsg))
}

func (c *wsClient) protoHello(token string) *pb.ServerMsg {
	return c.protoExchange(&pb.ClientMsg{Msg: &pb.ClientMsg_Hello_{Hello: &pb.ClientMsg_Hello{Jwt: &token}}})
}

func (c *wsClient) protoAsk(r *pb.SocketRequest) *pb.ServerMsg {
	return c.protoExchange(&pb.ClientMsg{Msg: &pb.ClientMsg_Request{Request: r}})
}

func TestProtobufValues(t *testing.T) {
	row := &pb.Row{Values: []*pb.Value{
		{Value: &pb.Value_Null{Null: &pb.Empty{}}},
		{Value: &pb.Value_Integer{Integer: math.MinInt64}},
		{Value: &pb.Value_Integer{}},
		{Value: &pb.Value_Float{Float: math.Inf(-1)}},
		{Value: &pb.Value_Text{}},
		{Value: &pb.Value_Blob{Blob: []byte{}}},
		{Value: &pb.Value_Text{Text: "\x00🐦\ufffd"}},
	}}
	stmt := &pb.Stmt{Sql: new("SELECT ?, ?, ?, ?, ?, ?, CAST(x'00f09f90a6ff' AS TEXT)"), Args: row.Values[:6]}
	got := newNode(t, Options{}).post("/db/a/v3-protobuf/pipeline", wire(protoPipeline(stmt))).want(200)
	response := unwire(t, got.body, new(pb.PipelineResponse))
	rows := response.Results[0].GetOk().GetExecute().GetResult().GetRows()
	if len(rows) != 1 || !proto.Equal(rows[0], row) || response.Baton != nil || response.Results[1].GetOk().GetClose() == nil {
		t.Errorf("got %v", response)
	}
}

func TestProtobufCursor(t *testing.T) {
	got := newNode(t, Options{}).post("/db/a/v3-protobuf/cursor", wire(&pb.CursorRequest{Batch: protoBatch(manyRows)})).want(200)
	body := bufio.NewReader(strings.NewReader(got.body))
	var head pb.CursorHead
	if err := protodelim.UnmarshalFrom(body, &head); err != nil || head.GetBaton() == "" {
		t.Fatal(err)
	}
	var e pb.CursorEntry
	for i := range 2002 {
		if err := protodelim.UnmarshalFrom(body, &e); err != nil || e.GetRow() != nil && e.GetRow().Values[0].GetInteger() != int64(i) {
			t.Fatalf("entry %d is %v: %v", i, &e, err)
		}
	}
	if e.GetStepEnd() == nil {
		t.Errorf("the last entry is %v", &e)
	}
}

func TestProtobufSocket(t *testing.T) {
	c := newNode(t, Options{}).dial("hrana3", "hrana3-protobuf")
	c.protoHello("")
	c.protoAsk(protoOpenStream)
	if got := c.protoAsk(protoExecute("SELEC")).GetResponseError(); got.GetRequestId() != -3 || got.GetError().GetCode() != call.CodeParse {
		t.Errorf("got %v", got)
	}
}

func TestProtobufLimits(t *testing.T) {
	n := newNode(t, Options{Caller: refusing(t), MaxRequestBytes: 64_000})
	n.post("/db/a/v3-protobuf/pipeline", "\x12\x05").want(400, "not valid protobuf")
	n.post("/db/a/v3-protobuf/pipeline", strings.Repeat("\x12\x00", 30_000)).want(400, "LIMIT_REQUEST_MB")
	for _, depth := range []int{maxConditionDepth, 5000} {
		batch := protoBatch("")
		batch.Steps[0].Condition = &pb.Cond{Cond: &pb.Cond_StepOk{}}
		for range depth {
			batch.Steps[0].Condition = &pb.Cond{Cond: &pb.Cond_Not{Not: batch.Steps[0].Condition}}
		}
		n.post("/db/a/v3-protobuf/cursor", wire(&pb.CursorRequest{Batch: batch})).want(400, "nested more than")
	}
}
