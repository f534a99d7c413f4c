package server

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/disk"
)

const (
	clusterKey  = "cluster"
	clusterFile = "cluster.json"
	// clusterFileVersion is that of the copy in a data directory.
	clusterFileVersion = 1
	secretBytes        = 32
)

// cluster is made once, by the first node to see an empty bucket. The data
// directories and the placement store hold a copy of its id.
type cluster struct {
	// In the bucket, the version is the cluster's format level: that is the field
	// at which every release refuses to start.
	Version format.Level `json:"version"`
	ID      string       `json:"id"`
	// Secret signs batons. It is kept only in the bucket.
	Secret []byte `json:"secret,omitempty"`
}

func parseCluster(data []byte, newest format.Level) (cluster, error) {
	var c cluster
	switch err := json.Unmarshal(data, &c); {
	case c.Version > newest:
		return cluster{}, fmt.Errorf("has version %d, and this Covey reads up to %d: upgrade it", c.Version, newest)
	case err != nil || c.ID == "":
		return cluster{}, errors.New("is damaged, or is not Covey's")
	}
	return c, nil
}

// identify returns the bucket's cluster, unless the data directory is another's.
// A new cluster starts at the given level.
func identify(ctx context.Context, b bucket.Bucket, dataDir string, level format.Level) (cluster, error) {
	own, err := readClusterFile(dataDir)
	if err != nil {
		return cluster{}, err
	}
	data, _, err := b.Get(ctx, clusterKey)
	if errors.Is(err, bucket.ErrNotFound) {
		if own.ID != "" {
			return cluster{}, fmt.Errorf("it holds no cluster, but the data directory %s belongs to cluster %s: name that cluster's bucket, or use an empty data directory", dataDir, own.ID)
		}
		data, err = createCluster(ctx, b, level)
	}
	if err != nil {
		return cluster{}, err
	}
	c, err := parseCluster(data, format.Newest)
	switch {
	case err != nil:
		return cluster{}, fmt.Errorf("its key %q %w", clusterKey, err)
	case len(c.Secret) < secretBytes:
		return cluster{}, fmt.Errorf("its key %q is damaged: it has no secret", clusterKey)
	case own.ID != "" && own.ID != c.ID:
		return cluster{}, fmt.Errorf("it belongs to cluster %s, but the data directory %s to cluster %s", c.ID, dataDir, own.ID)
	}
	return c, nil
}

// createCluster returns what the key holds afterwards, which is another node's if that was first.
func createCluster(ctx context.Context, b bucket.Bucket, level format.Level) ([]byte, error) {
	random := make([]byte, secretBytes+8)
	rand.Read(random)
	data, _ := json.Marshal(cluster{level, hex.EncodeToString(random[secretBytes:]), random[:secretBytes]})
	_, swapErr := bucket.SwapPersistently(ctx, b, clusterKey, data, "")
	data, _, err := b.Get(ctx, clusterKey)
	if err != nil {
		return nil, errors.Join(swapErr, err)
	}
	return data, nil
}

// recordLevel raises the level in the bucket. After an error it is safe to call again.
func recordLevel(ctx context.Context, b bucket.Bucket, level format.Level) error {
	for {
		data, revision, err := b.Get(ctx, clusterKey)
		if err != nil {
			return err
		}
		c, err := parseCluster(data, format.Newest)
		if err != nil {
			return fmt.Errorf("the bucket's key %q %w", clusterKey, err)
		}
		if c.Version >= level {
			return nil
		}
		c.Version = level
		data, _ = json.Marshal(c)
		if _, err := b.Swap(ctx, clusterKey, data, revision); !errors.Is(err, bucket.ErrConflict) {
			return err
		}
	}
}

func readClusterFile(dataDir string) (cluster, error) {
	path := filepath.Join(dataDir, clusterFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return cluster{}, nil
	} else if err != nil {
		return cluster{}, err
	}
	c, err := parseCluster(data, clusterFileVersion)
	if err != nil {
		return cluster{}, fmt.Errorf("%s %w", path, err)
	}
	return c, nil
}

// bind ties the data directory to the cluster, durably, before it holds any copy.
func (c cluster) bind(dataDir string) error {
	if own, err := readClusterFile(dataDir); err != nil || own.ID == c.ID {
		return err
	}
	path := filepath.Join(dataDir, clusterFile)
	data, _ := json.Marshal(cluster{Version: clusterFileVersion, ID: c.ID})
	if err := disk.Replace(disk.OS, path, data); err != nil {
		return err
	}
	return disk.OS.SyncDir(dataDir)
}
