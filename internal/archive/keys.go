package archive

import (
	"fmt"
	"math/rand/v2"

	"github.com/coveydb/covey/internal/protocol"
)

const (
	manifestPrefix = "manifests/"
	dataPrefix     = "data/"
)

func manifestKey(name string) string { return manifestPrefix + name }

// Upload tells one write of a data key from every other. A key is never used
// twice, so a late write or delete by an old owner harms nothing (B1).
type Upload struct {
	// Epoch is the uploader's. Once the manifest's fence has passed it, an
	// upload that is not named yet never will be.
	Epoch protocol.Epoch `json:"epoch"`
	Nonce uint64         `json:"nonce"`
}

func newUpload(epoch protocol.Epoch) Upload { return Upload{epoch, rand.Uint64()} }

// key is data/NAME/EPOCH-NONCE-WHAT.
func (u Upload) key(name, what string) string {
	return fmt.Sprintf("%s%s/%012d-%016x-%s", dataPrefix, name, u.Epoch, u.Nonce, what)
}
