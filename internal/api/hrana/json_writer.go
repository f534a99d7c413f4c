package hrana

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/coveydb/covey/internal/call"
)

func appendList[T any](dst []byte, list []T, element func([]byte, T) []byte) []byte {
	dst = append(dst, '[')
	for i := range list {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = element(dst, list[i])
	}
	return append(dst, ']')
}

// appendRows appends a list of rows, each a list of values.
func appendRows(dst []byte, rows *call.Rows, value func([]byte, *call.Value) []byte) []byte {
	dst = append(dst, '[')
	values, width := rows.GetValues(), rowWidth(rows)
	for i := 0; i+width <= len(values); i += width {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendList(dst, values[i:i+width], value)
	}
	return append(dst, ']')
}

// appendString appends a JSON string. SQLite's text need not be UTF-8, but one
// stray byte would make a client reject the whole answer, so it becomes U+FFFD.
func appendString[T string | []byte](dst []byte, s T) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c >= utf8.RuneSelf {
			if _, size := utf8.DecodeRuneInString(string(s[i:min(i+utf8.UTFMax, len(s))])); size > 1 {
				i += size - 1
				continue
			}
		} else if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst = append(dst, s[start:i]...)
		start = i + 1
		switch {
		case c >= utf8.RuneSelf:
			dst = utf8.AppendRune(dst, utf8.RuneError)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		default:
			dst = append(dst, '\\', c)
		}
	}
	return append(append(dst, s[start:]...), '"')
}

func appendStringOrNull(dst []byte, s string) []byte {
	if s == "" {
		return append(dst, "null"...)
	}
	return appendString(dst, s)
}

func appendBase64(dst, blob []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), blob), '"')
}

// appendReal appends the shortest number that reads back as f, and never as an
// integer. JSON has no infinity, but most parsers overflow 1e999 into one.
func appendReal(dst []byte, f float64) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(dst, "1e999"...)
	case math.IsInf(f, -1):
		return append(dst, "-1e999"...)
	case math.IsNaN(f):
		return append(dst, "null"...)
	case f != 0 && (math.Abs(f) < 1e-6 || math.Abs(f) >= 1e15):
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, f, 'f', -1, 64)
	if bytes.IndexByte(dst[start:], '.') < 0 {
		dst = append(dst, ".0"...)
	}
	return dst
}
