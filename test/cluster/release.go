package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Release is the commit of the last release, whose format level is the first.
const Release = "0d60548"

const releaseScript = `commit=$1 source=$2; shift 2
	mkdir "$source"
	git -C "$(git rev-parse --show-toplevel)" archive -o "$source/source.tar" "$commit"
	cd "$source"; tar xf source.tar
	go build -buildvcs=false -o covey "$@" ./cmd/covey`

// BuildRelease is Build for the last release, from the history of the repository that this process runs in.
func BuildRelease(ctx context.Context, dir string, flags ...string) (binary string, err error) {
	source, err := filepath.Abs(filepath.Join(dir, Release))
	if err != nil {
		return "", err
	}
	args := append([]string{"-ec", releaseScript, "sh", Release, source}, flags...)
	if out, err := exec.CommandContext(ctx, "sh", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", Release, err, out)
	}
	return filepath.Join(source, "covey"), nil
}
