package peer

import (
	"context"
	"crypto/tls"
	"math"
	"strconv"
	"time"

	vtcodec "github.com/planetscale/vtprotobuf/codec/grpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	// wireVersion rises when an older node could misread a newer one's messages.
	wireVersion = 1

	// Static windows switch off gRPC's probing, which costs a ping for each round trip.
	streamWindowBytes     = 4 << 20
	connectionWindowBytes = 16 << 20
	// The limits on requests and answers bound a message long before this does.
	maxMessageBytes = math.MaxInt32

	// deadConnectionTime is the shortest time between pings that gRPC allows a client.
	deadConnectionTime = 10 * time.Second
	connectTime        = 3 * time.Second
)

// codec is vtprotobuf's, but refuses nesting that would overflow the decoder's stack.
type codec struct{ vtcodec.Codec }

func (c codec) Unmarshal(data []byte, into any) error {
	// A small message cannot nest deeply enough to matter, and skips the second pass.
	if message, ok := into.(proto.Message); ok && len(data) > 64<<10 {
		if err := call.CheckShape(data, message, math.MaxInt); err != nil {
			return err
		}
	}
	return c.Codec.Unmarshal(data, into)
}

func transportCredentials(config *tls.Config) credentials.TransportCredentials {
	if config == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(config)
}

func serverOptions(handshake credentials.TransportCredentials) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(handshake),
		grpc.ForceServerCodec(codec{}),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connectionWindowBytes),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: deadConnectionTime, Timeout: deadConnectionTime}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: deadConnectionTime / 2, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
	}
}

func dialOptions(config *tls.Config) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(transportCredentials(config)),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(codec{}), grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(connectionWindowBytes),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: deadConnectionTime, Timeout: deadConnectionTime / 2, PermitWithoutStream: true}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: redialDelay, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: connectTime,
		}),
		// A forwarded call must run at most once (F8).
		grpc.WithDisableRetry(),
		grpc.WithNoProxy(),
	}
}

// addressed adds what every RPC carries.
func addressed(ctx context.Context, from, to protocol.NodeID) context.Context {
	return metadata.AppendToOutgoingContext(ctx,
		"covey-version", strconv.Itoa(wireVersion), "covey-from", string(from), "covey-to", string(to))
}

// sender returns who sent an RPC, if it is meant for self. A wiped node at an
// old address must not answer for the node that it replaced.
func sender(ctx context.Context, self protocol.NodeID) (protocol.NodeID, error) {
	value := func(key string) string {
		if values := metadata.ValueFromIncomingContext(ctx, key); len(values) == 1 {
			return values[0]
		}
		return ""
	}
	if version, err := strconv.Atoi(value("covey-version")); err != nil || version < 1 || version > wireVersion {
		return "", status.Errorf(codes.FailedPrecondition, "this node speaks wire version %d, not %q", wireVersion, value("covey-version"))
	}
	if to := protocol.NodeID(value("covey-to")); to != self {
		return "", status.Errorf(codes.FailedPrecondition, "this is node %s, not %s", self.Short(), to.Short())
	}
	return protocol.NodeID(value("covey-from")), nil
}
