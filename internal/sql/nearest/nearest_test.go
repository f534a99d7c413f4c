package nearest

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/sql/vector"
)

// Stored indexes hold these very bytes. A change needs a new codeVersion.
func TestCodesNeverChange(t *testing.T) {
	for text, want := range map[string]string{
		"[1,-2.5,0.25]": "4c7c31295b44eba604112d40bacc",
		"[" + strings.Repeat("0.1,-7,3e3,", 43) + "1]": "dcc6b982f917717625ea0a5f3d10d41dc5c8ef48ee5490c5bdb0994647ce",
		"[0,0]":     "0000000000000000000000000000",
		"[1e999,1]": "00000000000000000000807f0000",
	} {
		v, err := vector.FromText([]byte(text), vector.F32)
		if got := fmt.Sprintf("%x", encode(v)); err != nil || got != want {
			t.Errorf("%.20s: got %s, %v", text, got, err)
		}
	}
}

func TestAColumnMayBeInBrackets(t *testing.T) {
	const head, tail = "CREATE INDEX i ON t (libsql_vector_idx(((e))", "))"
	if d, err := Parse(head + tail); d == nil || d.Column != "e" || d.head != head || d.tail != tail {
		t.Errorf("got %+v, %v", d, err)
	}
	if d, err := Parse("CREATE INDEX i ON t (libsql_vector_idx((e, 'metric=l2')))"); err == nil {
		t.Errorf("got %+v", d)
	}
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte(`CREATE INDEX IF NOT EXISTS main."i" ON t ((libsql_vector_idx([e], 'metric=l2', 'covey=1:F32_BLOB(3)')) DESC) WHERE a > ';' ; -- end`))
	f.Add([]byte("\x02\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03\x00\x0e\x00\x00\x00\x02\x12\x03\x28\x0100000000000000\x07"))
	f.Add([]byte("\x0a\x00\x00\x00\x01\x00\x00\x00\x00\x0a\x12\x03\x28\x0100000000000000\x07"))
	f.Fuzz(func(t *testing.T, input []byte) {
		if d, _ := Parse(string(input)); d != nil {
			back, err := Parse(d.Portable())
			if back == nil || back.stamp != "" || back.Name != d.Name || back.Column != d.Column || back.metric != d.metric || back.condition != d.condition {
				t.Fatalf("%+v came back as %+v, %v", d, back, err)
			}
		}
		file, polls := make([]byte, 2*pageBytes), 0
		copy(file[pageBytes:], input)
		w := walker{file: bytes.NewReader(file), codeBytes: codeBytes(1), poll: func() error { polls++; return nil }, visit: func(_ int64, code []byte) (bool, error) {
			if len(code) != codeBytes(1) {
				t.Fatalf("a code of %d bytes", len(code))
			}
			return true, nil
		}}
		if _ = w.walk(2, 0); polls > 2 {
			t.Fatalf("one page was read %d times", w.read)
		}
	})
}
