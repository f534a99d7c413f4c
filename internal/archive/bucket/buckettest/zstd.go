package buckettest

import "github.com/coveydb/covey/internal/archive/blob"

// The compressor makes its channel at its first use. Made inside one test's synctest bubble, that would crash the next.
func init() { blob.Encode([]byte{0}) }
