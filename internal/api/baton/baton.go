// Package baton seals the state of an HTTP stream into a string that the client
// carries to its next request. No node keeps anything, so any node can go on.
package baton

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/coveydb/covey/internal/call"
)

// A baton is this, in URL-safe base64 with no padding:
//
//	+---------+--------+--------+-------------+---------------------+-----+
//	| version | serial | length | call.Stream | id, length, SQL ... | MAC |
//	| 1       | varint | varint | protobuf    | 4,  varint, bytes   | 32  |
//	+---------+--------+--------+-------------+---------------------+-----+
//
// The MAC is HMAC-SHA256 of the object's name, a zero byte, and all that comes
// before it. The name itself is left out: a request brings it anyway.
const version = 1

var encoding = base64.RawURLEncoding.Strict()

// State is what a baton holds.
type State struct {
	Object string
	// Serial counts the stream's requests, so that each has a baton of its own.
	Serial uint64
	// Stream is nil if the stream has not reached the object yet.
	Stream *call.Stream
	// SQL has the stream's stored texts by id.
	SQL map[int32][]byte
}

// Sealer makes and opens batons. A cluster's nodes share its secret.
type Sealer struct {
	key []byte
}

// New returns a Sealer. It derives its own key, so the secret may have other uses.
func New(secret []byte) *Sealer {
	derive := hmac.New(sha256.New, secret)
	derive.Write([]byte("covey baton"))
	return &Sealer{key: derive.Sum(nil)}
}

// Seal returns the baton for a state. It is signed, not encrypted.
func (s *Sealer) Seal(state State) string {
	// Marshalling into a buffer of the message's own size cannot fail.
	stream, _ := state.Stream.MarshalVT()
	body := protowire.AppendBytes(protowire.AppendVarint([]byte{version}, state.Serial), stream)
	for _, id := range slices.Sorted(maps.Keys(state.SQL)) {
		body = binary.LittleEndian.AppendUint32(body, uint32(id))
		body = protowire.AppendBytes(body, state.SQL[id])
	}
	return encoding.EncodeToString(append(body, s.mac(state.Object, body)...))
}

// Open returns the state in a baton that was sealed for the object.
func (s *Sealer) Open(object, baton string) (State, error) {
	raw, err := encoding.DecodeString(baton)
	if err != nil || len(raw) <= sha256.Size {
		return State{}, errMalformed()
	}
	body, mac := raw[:len(raw)-sha256.Size], raw[len(raw)-sha256.Size:]
	if !hmac.Equal(mac, s.mac(object, body)) {
		return State{}, call.Fail(call.CodeBadRequest, "the baton was not issued by this cluster for object %q", object)
	}
	if body[0] != version {
		return State{}, call.Fail(call.CodeStreamExpired, "the baton has version %d, and this node reads only version %d", body[0], version)
	}
	return parse(object, body[1:])
}

func (s *Sealer) mac(object string, body []byte) []byte {
	h := hmac.New(sha256.New, s.key)
	h.Write(append([]byte(object), 0))
	h.Write(body)
	return h.Sum(nil)
}

func parse(object string, body []byte) (State, error) {
	serial, n := protowire.ConsumeVarint(body)
	if n < 0 {
		return State{}, errMalformed()
	}
	state, body := State{Object: object, Serial: serial}, body[n:]
	stream, n := protowire.ConsumeBytes(body)
	if n < 0 {
		return State{}, errMalformed()
	}
	if len(stream) > 0 {
		state.Stream = new(call.Stream)
		if state.Stream.UnmarshalVT(stream) != nil {
			return State{}, errMalformed()
		}
	}
	for body = body[n:]; len(body) > 0; body = body[4+n:] {
		var sql []byte
		if sql, n = protowire.ConsumeBytes(body[min(4, len(body)):]); n < 0 {
			return State{}, errMalformed()
		}
		if state.SQL == nil {
			state.SQL = map[int32][]byte{}
		}
		state.SQL[int32(binary.LittleEndian.Uint32(body))] = slices.Clip(sql)
	}
	return state, nil
}

func errMalformed() error { return call.Fail(call.CodeBadRequest, "the baton is malformed") }
