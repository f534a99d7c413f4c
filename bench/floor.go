package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/coveydb/covey/internal/storage/disk"
)

// floor measures what no replicated write can do without: an fsync and a round trip.
func (b *bench) floor(ctx context.Context) error {
	const block, blocks = 4096, 4096
	file, err := disk.OS.Open(filepath.Join(b.dir, "floor"), os.O_CREATE|os.O_RDWR)
	if err != nil {
		return err
	}
	defer file.Close()
	// Pre-written, as the journal is.
	if _, err := file.WriteAt(make([]byte, block*blocks), 0); err != nil {
		return err
	}
	page := make([]byte, block)
	fsync, err := measure(ctx, 1, during(2*time.Second), func(_ context.Context, _, i int) error {
		if _, err := file.WriteAt(page, int64(i%blocks*block)); err != nil {
			return err
		}
		return file.Sync()
	})
	if err != nil {
		return err
	}
	trip, err := roundTrips(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("One fsync of 4 KiB: p50 %s, p99 %s\nOne TCP round trip: p50 %s, p99 %s\n", ms(fsync.p50), ms(fsync.p99), ms(trip.p50), ms(trip.p99))
	return nil
}

func roundTrips(ctx context.Context) (sample, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return sample{}, err
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			// The wrapper keeps the copy out of the kernel's splice, which no server could use.
			_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
		}
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return sample{}, err
	}
	defer conn.Close()
	message := []byte(body)
	return measure(ctx, 1, during(time.Second), func(context.Context, int, int) error {
		if _, err := conn.Write(message); err != nil {
			return err
		}
		_, err := io.ReadFull(conn, message)
		return err
	})
}
