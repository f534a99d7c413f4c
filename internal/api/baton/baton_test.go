package baton

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
)

var (
	sealer = New([]byte("secret"))
	sample = State{
		Object: "a",
		Serial: 300,
		Stream: &call.Stream{Node: "n", Session: 7, Sequence: 2, Pragmas: map[string]string{"foreign_keys": "0"}},
		SQL:    map[int32][]byte{-1: []byte("SELECT '\x00\xff'"), 5: {}},
	}
)

func equal(a, b State) bool {
	return a.Object == b.Object && a.Serial == b.Serial && proto.Equal(a.Stream, b.Stream) && maps.EqualFunc(a.SQL, b.SQL, bytes.Equal)
}

func TestAnotherNodeOpensIt(t *testing.T) {
	for _, state := range []State{sample, {Object: "a"}} {
		got, err := New([]byte("secret")).Open("a", sealer.Seal(state))
		if err != nil || !equal(got, state) {
			t.Errorf("got %v, %v; want %v", got, err, state)
		}
	}
}

func TestItIsBoundToObjectAndCluster(t *testing.T) {
	if _, err := sealer.Open("b", sealer.Seal(sample)); !call.HasCode(err, call.CodeBadRequest) {
		t.Errorf("another object: %v", err)
	}
	if _, err := New([]byte("other")).Open("a", sealer.Seal(sample)); !call.HasCode(err, call.CodeBadRequest) {
		t.Errorf("another cluster: %v", err)
	}
}

func TestEveryChangeIsNoticed(t *testing.T) {
	raw, _ := encoding.DecodeString(sealer.Seal(sample))
	for i := range raw {
		flipped := bytes.Clone(raw)
		flipped[i] ^= 1
		for _, changed := range [][]byte{flipped, raw[:i]} {
			if _, err := sealer.Open("a", encoding.EncodeToString(changed)); err == nil {
				t.Fatalf("a change at byte %d passed", i)
			}
		}
	}
}

func TestNewerVersionIsRefused(t *testing.T) {
	body := []byte{version + 1, 0}
	_, err := sealer.Open("a", encoding.EncodeToString(append(body, sealer.mac("a", body)...)))
	if err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Fatal(err)
	}
}

func FuzzOpen(f *testing.F) {
	raw, _ := encoding.DecodeString(sealer.Seal(sample))
	f.Add(raw[1 : len(raw)-32])
	f.Add([]byte{0, 1, 2})
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := sealer.Open("unsealed", encoding.EncodeToString(body)); err == nil {
			t.Fatal("a forged baton opened")
		}
		state, err := parse("a", body)
		if err != nil || state.Stream.SizeVT() == 0 {
			return
		}
		if again, err := sealer.Open("a", sealer.Seal(state)); err != nil || !equal(again, state) {
			t.Fatalf("%v came back as %v, %v", state, again, err)
		}
	})
}
