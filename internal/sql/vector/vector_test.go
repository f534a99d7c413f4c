package vector

import (
	"bytes"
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
