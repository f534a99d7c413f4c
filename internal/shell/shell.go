// Package shell runs SQL and dot commands from a script or a terminal.
package shell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

// errQuit unwinds from .quit.
var errQuit = errors.New("quit")

// Options configure a Shell.
type Options struct {
	Client *client.Client
	Object string
	// Format is one of Formats.
	Format    string
	NoHeaders bool
	Out, Err  io.Writer
	// Terminal says that Out is one, so that no format may pass control
	// characters on.
	Terminal bool
}

// Shell is a session on one object at a time.
type Shell struct {
	client  *client.Client
	object  string
	session *client.Session

	out      *bufio.Writer
	err      io.Writer
	terminal bool
	format   string
	headers  bool
	timer    bool
	// reading counts the .read commands that are under way.
	reading int
}

// New returns a Shell. It makes no call.
func New(options Options) (*Shell, error) {
	s := &Shell{
		client:   options.Client,
		out:      bufio.NewWriter(options.Out),
		err:      options.Err,
		terminal: options.Terminal,
		headers:  !options.NoHeaders,
	}
	if err := s.setFormat(options.Format); err != nil {
		return nil, err
	}
	if err := s.open(options.Object); err != nil {
		return nil, err
	}
	return s, nil
}

// Run runs a script to its end or its first error, which names the line.
func (s *Shell) Run(ctx context.Context, script io.Reader) error {
	defer s.rollBack()
	err := s.runScript(ctx, script)
	if err != nil && !errors.Is(err, errQuit) {
		return shown{err}
	}
	if s.session.InTransaction() {
		return errors.New("the SQL ended inside a transaction, which was rolled back: add COMMIT")
	}
	return nil
}

// rollBack waits for the rollback, so that the next command finds the object free.
func (s *Shell) rollBack() {
	if s.session.InTransaction() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		// Closing the session ends the transaction in any case.
		_, _ = s.session.Exec(ctx, "ROLLBACK")
	}
	s.session.Close()
}

func (s *Shell) open(name string) error {
	folded, err := call.ObjectName(name)
	if err != nil {
		return err
	}
	if s.session != nil {
		if s.session.InTransaction() {
			return errors.New("a transaction is open: COMMIT or ROLLBACK first")
		}
		s.session.Close()
	}
	s.object, s.session = folded, s.client.Object(folded).Session()
	return nil
}

func (s *Shell) runStatement(ctx context.Context, statement string) error {
	began := time.Now()
	err := s.query(ctx, statement, nil, s.print)
	if err := errors.Join(err, s.out.Flush()); err != nil {
		return err
	}
	if s.timer {
		// Not on Out, where it would spoil JSON or CSV.
		fmt.Fprintf(s.err, "Run Time: real %.3f\n", time.Since(began).Seconds())
	}
	return nil
}

func (s *Shell) query(ctx context.Context, statement string, args []any, use func(*client.Rows) error) error {
	rows, err := s.session.Query(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return use(rows)
}

func (s *Shell) print(rows *client.Rows) error {
	return printRows(rows, s.format, output{w: s.out, headers: s.headers, terminal: s.terminal})
}

// shown is an error on its way to a terminal. Its text may quote stored data.
type shown struct{ error }

func (e shown) Error() string { return escape(e.error.Error(), "") }
func (e shown) Unwrap() error { return e.error }
