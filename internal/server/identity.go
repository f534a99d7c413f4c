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

	"github.com/coveydb/covey/internal/bucket"
)

const (
	clusterKey     = "cluster"
	clusterFile    = "cluster.json"
	clusterVersion = 1
	secretBytes    = 32
)

// cluster is made once, by the first node to see an empty bucket. The data
// directories and the placement store hold a copy of its id.
type cluster struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// Secret signs batons. It is kept only in the bucket.
	Secret []byte `json:"secret,omitempty"`
}

func parseCluster(data []byte) (cluster, error) {
	var c cluster
	switch err := json.Unmarshal(data, &c); {
	case c.Version > clusterVersion:
		return cluster{}, fmt.Errorf("has version %d, and this Covey reads up to %d: upgrade it", c.Version, clusterVersion)
	case err != nil || c.ID == "":
		return cluster{}, errors.New("is damaged, or is not Covey's")
	}
	return c, nil
}

// identify returns the bucket's cluster, unless the data directory is another's.
func identify(ctx context.Context, b bucket.Bucket, dataDir string) (cluster, error) {
	own, err := readClusterFile(dataDir)
	if err != nil {
		return cluster{}, err
	}
	data, _, err := b.Get(ctx, clusterKey)
	if errors.Is(err, bucket.ErrNotFound) {
		if own.ID != "" {
			return cluster{}, fmt.Errorf("it holds no cluster, but the data directory %s belongs to cluster %s: name that cluster's bucket, or use an empty data directory", dataDir, own.ID)
		}
		data, err = createCluster(ctx, b)
	}
	if err != nil {
		return cluster{}, err
	}
	c, err := parseCluster(data)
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
func createCluster(ctx context.Context, b bucket.Bucket) ([]byte, error) {
	random := make([]byte, secretBytes+8)
	rand.Read(random)
	data, _ := json.Marshal(cluster{clusterVersion, hex.EncodeToString(random[secretBytes:]), random[:secretBytes]})
	_, swapErr := b.Swap(ctx, clusterKey, data, "")
	data, _, err := b.Get(ctx, clusterKey)
	if err != nil {
		return nil, errors.Join(swapErr, err)
	}
	return data, nil
}

func readClusterFile(dataDir string) (cluster, error) {
	path := filepath.Join(dataDir, clusterFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return cluster{}, nil
	} else if err != nil {
		return cluster{}, err
	}
	c, err := parseCluster(data)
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
	data, _ := json.Marshal(cluster{Version: clusterVersion, ID: c.ID})
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	if err := syncPath(path + ".new"); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	return syncPath(dataDir)
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
