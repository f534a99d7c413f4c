package functions

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/ascii85"
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"net/url"
	"slices"
	"strings"

	"github.com/zeebo/blake3"
)

var cryptoFamily = []definition{
	pure("crypto_md5 md5", digest(md5.New), 1),
	pure("crypto_sha1 sha1", digest(sha1.New), 1),
	pure("crypto_sha256 sha256", digest(sha256.New), 1),
	pure("crypto_sha384 sha384", digest(sha512.New384), 1),
	pure("crypto_sha512 sha512", digest(sha512.New), 1),
	pure("crypto_blake3 blake3", digest(func() hash.Hash { return blake3.New() }), 1),
	pure("crypto_encode encode", encode, 2),
	pure("crypto_decode decode", decode, 2),
}

func digest(begin func() hash.Hash) func(*call) {
	return func(c *call) {
		h := begin()
		for piece := range slices.Chunk(c.bytes(0), pieceBytes) {
			if !c.step(len(piece)) {
				return
			}
			// A copy, so that a halt never faults inside a hash's assembly, which Go may be unable to unwind.
			c.out = append(c.out[:0], piece...)
			h.Write(c.out)
		}
		c.returnBlob(h.Sum(nil))
	}
}

func encode(c *call) {
	data := c.bytes(0)
	switch c.text(1) {
	case "hex":
		if c.grow(hex.EncodedLen(len(data))) {
			c.out = hex.AppendEncode(c.out, data)
		}
	case "base32":
		if c.grow(base32.StdEncoding.EncodedLen(len(data))) {
			c.out = base32.StdEncoding.AppendEncode(c.out, data)
		}
	case "base64":
		if c.grow(base64.StdEncoding.EncodedLen(len(data))) {
			c.out = base64.StdEncoding.AppendEncode(c.out, data)
		}
	case "base85":
		if size := ascii85.MaxEncodedLen(len(data)); c.grow(size) {
			c.out = c.out[:ascii85.Encode(c.out[:size], data)]
		}
	case "url":
		for piece := range slices.Chunk(data, pieceBytes) {
			if !c.write(strings.ReplaceAll(url.QueryEscape(asString(piece)), "+", "%20")) {
				return
			}
		}
	default:
		c.fail("unknown encoding")
	}
	c.returnWritten()
}

func decode(c *call) {
	text := c.args[0].RawText()
	// Enough for the result, and for the copy of the text that some decoders make.
	if !c.hold(2 * int64(len(text))) {
		return
	}
	var data []byte
	var err error
	switch c.text(1) {
	case "hex":
		data, err = hex.AppendDecode(nil, text)
	case "base32":
		data, err = base32.StdEncoding.WithPadding(base32.NoPadding).AppendDecode(nil, bytes.TrimRight(text, "="))
	case "base64":
		data, err = base64.StdEncoding.AppendDecode(nil, text)
	case "base85":
		// A z stands for a group of four zeros, and the decoder wants room for a whole last group.
		const groupBytes = 4
		if more := groupBytes * (bytes.Count(text, []byte("z")) + 1); c.hold(int64(more)) {
			var n int
			data = make([]byte, len(text)+more)
			n, _, err = ascii85.Decode(data, text, true)
			data = data[:n]
		}
	case "url":
		var plain string
		plain, err = url.QueryUnescape(asString(text))
		data = []byte(plain)
	default:
		c.fail("unknown encoding")
	}
	if err != nil {
		c.fail("invalid input string")
	}
	c.returnBlob(data)
}
