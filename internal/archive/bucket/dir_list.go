package bucket

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
)

// List implements Bucket.
func (d *Dir) List(ctx context.Context, q Query) ([]Item, bool, error) {
	dir := q.Prefix[:strings.LastIndex(q.Prefix, "/")+1]
	if dir != "" && CheckKey(strings.TrimSuffix(dir, "/")) != nil {
		return nil, false, ctx.Err()
	}
	items, err := d.walk(ctx, dir, q, nil)
	if err = cmp.Or(d.checkPresent(), err); err != nil {
		return nil, false, err
	}
	if len(items) > q.limit() {
		return items[:q.limit()], true, nil
	}
	return items, false, nil
}

// walk appends what q selects under dir, and stops at one item past the limit.
func (d *Dir) walk(ctx context.Context, dir string, q Query, items []Item) ([]Item, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	names, err := d.index.names(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names[firstCandidate(names, dir, q):] {
		key := dir + name
		if len(items) > q.limit() || !strings.HasPrefix(key, q.Prefix) {
			break
		}
		isDir := strings.HasSuffix(name, "/")
		if isDir && !q.Shallow {
			if items, err = d.walk(ctx, key, q, items); err != nil {
				return nil, err
			}
			continue
		}
		if key <= q.After {
			continue
		}
		switch info, err := os.Lstat(d.path(key)); {
		case absent(err):
		case err != nil:
			return nil, err
		case isDir != info.IsDir():
		case isDir:
			items = append(items, Item{Key: key})
		default:
			items = append(items, Item{Key: key, Size: info.Size(), Modified: info.ModTime()})
		}
	}
	return items, nil
}

// firstCandidate finds the first name of dir that q may select, or select keys under.
func firstCandidate(names []string, dir string, q Query) int {
	from := max(q.Prefix, q.After)
	rest, inside := strings.CutPrefix(from, dir)
	if !inside && from < dir {
		return 0
	} else if !inside {
		return len(names)
	}
	if slash := strings.IndexByte(rest, '/'); slash >= 0 {
		rest = rest[:slash+1]
	}
	i, _ := slices.BinarySearch(names, rest)
	return i
}
