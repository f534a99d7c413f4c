package localsync

import (
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/api/localsync/pullpb"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/mirror"
	"github.com/coveydb/covey/internal/tenant/follow"
)

const (
	// revisionGroups keeps a revision under 3 KB.
	revisionGroups  = 256
	maxRequestBytes = 64 << 10
	maxWait         = 5 * time.Minute
	pagesProtocol   = 1
)

// sight is a content, and a mark at which the object had it, or zero.
type sight struct {
	digest mirror.Digest
	mark   follow.Mark
}

// marked is the last mark that a node has seen of an object. It has a cache of its own, where no digest can push it out.
type marked struct {
	key  string
	mark follow.Mark
}

// recall knows more of a revision that this node has seen: a digest with smaller groups, and perhaps a mark.
func (s *Service) recall(object, revision string) (seen sight) {
	key, found := digestKey(object, revision), false
	if seen.digest, found = s.digests.get(key); !found {
		seen.digest = parseRevision(revision)
	}
	if last, _ := s.marks.get(object); last.key == key {
		seen.mark = last.mark
	}
	return seen
}

func (s *Service) remember(object string, seen sight) {
	key := digestKey(object, revisionOf(seen.digest))
	if len(seen.digest.Hashes) > revisionGroups {
		s.digests.put(key, seen.digest, 8*len(seen.digest.Hashes))
	}
	if seen.mark != (follow.Mark{}) {
		s.marks.put(object, marked{key, seen.mark}, 0)
	}
}

func revisionOf(d mirror.Digest) string {
	return base64.RawURLEncoding.EncodeToString(d.Within(revisionGroups).Bytes())
}

// parseRevision takes any that is not Covey's for that of no copy, whose client is then sent every page.
func parseRevision(revision string) mirror.Digest {
	data, _ := base64.RawURLEncoding.DecodeString(revision)
	d, _ := mirror.ParseDigest(data)
	return d
}

func digestKey(object, revision string) string {
	return object + " " + strconv.FormatUint(xxhash.Sum64String(revision), 36)
}

// updates serves POST pull-updates.
func (s *Service) updates(p *pull) error {
	request, err := readRequest(p)
	if err != nil {
		return err
	}
	seen := s.recall(p.Object, request.GetRevision())
	if wait := time.Duration(request.GetWaitMs()) * time.Millisecond; wait > 0 && request.GetRevision() != "" {
		err = s.poll(p, &seen, min(wait, maxWait))
	} else {
		err = s.sendPages(p, s.Cluster.Call, &seen, follow.Mark{}, request.GetRevision() == "")
	}
	if err != nil || p.answering {
		return err
	}
	return p.writeHead(seen.digest)
}

func readRequest(p *pull) (*pullpb.Request, error) {
	request := new(pullpb.Request)
	body, err := io.ReadAll(http.MaxBytesReader(p.W, p.R.Body, maxRequestBytes))
	if err == nil {
		err = proto.Unmarshal(body, request)
	}
	switch {
	case err != nil:
		return nil, call.Fail(call.CodeBadRequest, "the body is no request for updates in protobuf, of up to %d KB: %v", maxRequestBytes>>10, err)
	case request.GetPinnedRevision() != "" || len(request.GetPageSelector()) > 0 || request.GetQuerySelector() != "":
		return nil, call.Fail(call.CodeBadRequest, "Covey syncs only whole databases: leave out partialSyncExperimental and pullBytesThreshold")
	}
	return request, nil
}

// poll waits for a change. It reads the object only when its mark has moved, so that it can fall asleep.
func (s *Service) poll(p *pull, seen *sight, wait time.Duration) error {
	waiting, cancel := context.WithTimeout(p.Memory, wait)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	for {
		err := p.StillAllowed()
		if err == nil {
			err = s.Cluster.Admit(&call.Request{Object: p.Object})
		}
		if err != nil {
			return err
		}
		if mark := s.Follower.Look(p.Memory, p.Object); mark != seen.mark || mark == (follow.Mark{}) {
			if err := s.sendPages(p, s.Cluster.Glance, seen, mark, false); err != nil || p.answering {
				return err
			}
		}
		if s.Follower.Wait(waiting, p.Object, seen.mark); waiting.Err() != nil {
			return nil
		}
	}
}

// sendPages answers only if the copy lacks any. mark is one that the object has reached, or zero.
func (s *Service) sendPages(p *pull, through caller, seen *sight, mark follow.Mark, isNew bool) error {
	return p.read(through, reading{
		known: seen.digest, creates: isNew,
		begin: func(present mirror.Digest) error {
			// The content may be past the mark, but then the mark is never seen again.
			*seen = sight{present, mark}
			s.remember(p.Object, *seen)
			return nil
		},
		page: func(n uint32, content []byte) (err error) {
			if !p.answering {
				err = p.writeHead(seen.digest)
			}
			if err == nil {
				_, err = protodelim.MarshalTo(p, &pullpb.Page{Index: uint64(n - 1), Content: content})
			}
			return err
		},
	})
}

func (p *pull) writeHead(d mirror.Digest) error {
	_, err := protodelim.MarshalTo(p, &pullpb.Head{Revision: revisionOf(d), Pages: uint64(d.Pages), Uncompressed: new(pullpb.Head_Uncompressed), Protocol: pagesProtocol})
	return err
}
