package vector

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"
)

// useEveryWay must not panic, and a vector must come back from each of its forms.
func useEveryWay(t *testing.T, v Vector) {
	for to := F32; to <= B16; to++ {
		converted := v.As(to)
		back, err := FromBlob(converted.Blob())
		if err != nil || back.Type != to || back.Dims != v.Dims || !bytes.Equal(back.data, converted.data) {
			t.Fatalf("%x as type %d came back as %+v, %v", v.Blob(), to, back, err)
		}
		if _, err := Cosine.Distance(back, converted); err != nil {
			t.Fatal(err)
		}
	}
	if text := v.Text(); !bytes.ContainsAny(text, "IN") {
		if back, err := FromText(text, F64); err != nil || back.Dims != v.Dims {
			t.Fatalf("%s came back as %+v, %v", text, back, err)
		}
	}
}

// The answers are libSQL's.
func TestEdgesOfConversions(t *testing.T) {
	for _, c := range []struct {
		blob string
		to   Type
		want string
	}{
		{"00000080" + "00000000", F8, "00000000" + "00000000" + "00000000" + "000204"}, // of -0 and 0, the later is the least
		{"00000000" + "00000080", F8, "00000000" + "00000000" + "00000080" + "000204"},
		{"017c" + "fffd" + "007c" + "05", F32, "0000c07f" + "0000c0ff" + "0000807f"}, // NaNs, and infinity
		{"ffffff7f", F16, "007e05"},
		{"817f06", F32, "0000817f"},
	} {
		blob, _ := hex.DecodeString(c.blob)
		v, err := FromBlob(blob)
		if got := hex.EncodeToString(v.As(c.to).Blob()); err != nil || got != c.want {
			t.Errorf("%s as type %d: got %s, %v, want %s", c.blob, c.to, got, err, c.want)
		}
	}
}

func parse(t *testing.T, text string, as Type) Vector {
	t.Helper()
	v, err := FromText([]byte(text), as)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestTextRoundsOnlyATrueHalfAway(t *testing.T) {
	const want = "[100001,-1.01563,1.00001e+06,0.96907,-16465.3,4.09766e-28]"
	if got := parse(t, "[100000.5,-1.015625,1000005,0.9690705,-16465.35,4.097665e-28]", F64).Text(); string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheCosineOfF8sHasLibSQLsDigits(t *testing.T) {
	got, err := Cosine.Distance(parse(t, "[0.8140580,0.3347261]", F32).As(F8), parse(t, "[0.4815556,-0.2188198]", F32).As(F8))
	if err != nil || got != 0.3153093755245209 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestTheFirstFaultOfATextIsNamed(t *testing.T) {
	for text, want := range map[string]string{"[[1]]": "invalid float at position 0", "[1]]": "after closing", "[] x": "after closing"} {
		if _, err := FromText([]byte(text), F32); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func FuzzVector(f *testing.F) {
	for _, seed := range []string{"[1,-2.5, 3e-1]", "[]", "\x05\x0d\x03", "\x00\x3c\x00\xc1\x05", "\x01\x02\x00\x00\x00\x00\x80\x3f\x00\x00\x00\x00\x00\x02\x04", "float8 (12)"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if v, err := FromBlob(input); err == nil {
			useEveryWay(t, v)
		}
		if v, err := FromText(input, F32); err == nil {
			useEveryWay(t, v)
		}
		if shape, err := ParseShape(string(input)); err == nil {
			if back, err := ParseShape(shape.String()); back != shape {
				t.Fatalf("%v came back as %v, %v", shape, back, err)
			}
		}
	})
}
