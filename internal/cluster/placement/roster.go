package placement

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/coveydb/covey/internal/archive/bucket"
)

// rosterKey is the bucket's key that says where embedded etcd runs.
const rosterKey = "placement"

// roster lets a node with no data find the others, and its CAS lets only one
// node found an etcd cluster. The zero roster is an absent one.
type roster struct {
	Version int `json:"version"`
	// Token is new each time that an etcd cluster is founded.
	Token  string   `json:"token"`
	Voters []string `json:"voters"`
	Nonce  string   `json:"nonce"`

	revision bucket.Revision
}

func readRoster(ctx context.Context, b bucket.Bucket) (roster, error) {
	data, revision, err := b.Get(ctx, rosterKey)
	if errors.Is(err, bucket.ErrNotFound) {
		return roster{}, nil
	} else if err != nil {
		return roster{}, err
	}
	r := roster{revision: revision}
	if err := json.Unmarshal(data, &r); err != nil {
		return roster{}, fmt.Errorf("%w: the bucket's key %q is damaged (it is safe to delete): %w", ErrRefused, rosterKey, err)
	}
	if r.Version > layoutVersion {
		return roster{}, fmt.Errorf("%w: the bucket's key %q has version %d, and this Covey reads up to %d: upgrade it", ErrRefused, rosterKey, r.Version, layoutVersion)
	}
	return r, nil
}

func (r roster) replace(ctx context.Context, b bucket.Bucket, token string, voters []string) error {
	data, _ := json.Marshal(roster{Version: layoutVersion, Token: token, Voters: voters, Nonce: rand.Text()})
	_, err := b.Swap(ctx, rosterKey, data, r.revision)
	return err
}

// seat says which member's data a directory holds. If it is lost or torn, the
// node joins as a new member, so it is not synced.
type seat struct {
	Version int    `json:"version"`
	Token   string `json:"token"`
	Address string `json:"address"`
}

func seatPath(dir string) string { return filepath.Join(dir, "member.json") }
func etcdDir(dir string) string  { return filepath.Join(dir, "etcd") }

func readSeat(dir string) (seat, error) {
	data, err := os.ReadFile(seatPath(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return seat{}, err
	}
	var s seat
	_ = json.Unmarshal(data, &s)
	if s.Version > layoutVersion {
		return seat{}, fmt.Errorf("%s has version %d, and this Covey reads up to %d: upgrade it", seatPath(dir), s.Version, layoutVersion)
	}
	if !wal.Exist(datadir.ToWALDir(etcdDir(dir))) {
		s.Token = ""
	}
	return s, nil
}

func (s seat) write(dir string) error {
	s.Version = layoutVersion
	data, _ := json.Marshal(s)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(seatPath(dir), data, 0o600)
}
