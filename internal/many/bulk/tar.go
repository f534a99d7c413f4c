package bulk

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

// Tar is the answer to an export: NAME.db for each object, or NAME.error if it failed.
// If the whole order fails midway, the last entry is .error.
type Tar struct {
	// abandon is called once the stream has broken.
	abandon func()

	mu     sync.Mutex
	writer *tar.Writer
	begun  bool
	broken error
}

// NewTar writes nothing until it has an entry, or ends.
func NewTar(w io.Writer, abandon func()) *Tar {
	return &Tar{writer: tar.NewWriter(w), abandon: abandon}
}

func (t *Tar) add(name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return t.write(name+".db", info.Size(), file)
}

// Note adds the entry of an object that has no file. One that is not there has failed only if it was named.
func (t *Tar) Note(o client.Outcome, named bool) {
	switch {
	case o.State == client.StateFailed:
		t.fail(o.Name, o.Code, o.Message)
	case o.State == client.StateSkipped && named:
		t.fail(o.Name, call.CodeNotFound, "there was no object named "+o.Name+" at that time")
	}
}

func (t *Tar) fail(name, code, message string) {
	text, _ := json.Marshal(map[string]string{"code": code, "message": message})
	_ = t.write(name+".error", int64(len(text)), bytes.NewReader(text)) // End reports it.
}

func (t *Tar) write(entry string, size int64, content io.Reader) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.broken != nil {
		return t.broken
	}
	t.begun = true
	if t.broken = t.writer.WriteHeader(&tar.Header{Name: entry, Size: size, Mode: 0o600, ModTime: time.Now().Truncate(time.Second)}); t.broken == nil {
		_, t.broken = io.Copy(t.writer, content)
	}
	if t.broken != nil {
		t.abandon()
	}
	return t.broken
}

// Begun reports whether anything has been written. It is for after the order's Run, as End is.
func (t *Tar) Begun() bool { return t.begun }

// End takes the error of the order's Run, and returns that of the stream.
func (t *Tar) End(cause error) error {
	if cause != nil {
		failure := explain(cause)
		t.fail("", failure.GetCode(), failure.GetMessage())
	}
	if t.broken != nil {
		return t.broken
	}
	return t.writer.Close()
}
