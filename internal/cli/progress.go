package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progress shows one stage of a long command at a time, and only on a terminal.
type progress struct {
	out io.Writer

	mu    sync.Mutex
	stage string
	bar   *progressbar.ProgressBar
	ended bool
}

// waiting is the total of a stage whose length is not known.
const waiting = -1

func (c *adminCommand) newProgress() *progress {
	return &progress{out: c.ErrOrStderr(), ended: !isTerminal(c.ErrOrStderr())}
}

func (p *progress) bytes(stage string, done, total int64) {
	p.show(stage, done, total, progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionUseIECUnits(true))
}

func (p *progress) items(stage string, done, total int) {
	p.show(stage, int64(done), int64(total), progressbar.OptionShowCount())
}

// itemsOrLines is items for work that takes minutes. With no terminal it writes a line now and then, for a log.
func (p *progress) itemsOrLines(stage string) func(done, total int) {
	const lineInterval = 2 * time.Second
	var last time.Time
	return func(done, total int) {
		if p.items(stage, done, total); !isTerminal(p.out) && time.Since(last) >= lineInterval {
			fmt.Fprintf(p.out, "%s: %d of %d\n", stage, done, total)
			last = time.Now()
		}
	}
}

func (p *progress) wait(stage string) { p.show(stage, 0, waiting) }

func (p *progress) show(stage string, done, total int64, options ...progressbar.Option) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended || total == 0 {
		return
	}
	if stage != p.stage {
		p.clear()
		p.stage, p.bar = stage, progressbar.NewOptions64(total, append(options,
			progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription(stage), progressbar.OptionSetWidth(20),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSpinnerType(9))...)
	}
	if total != waiting && total != p.bar.GetMax64() {
		p.bar.ChangeMax64(total)
	}
	_ = p.bar.Set64(done)
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
		p.bar = nil
	}
}

// above writes a line, and lets the bar go on below it.
func (p *progress) above(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	fmt.Fprintln(p.out, line)
}

// end clears the line for the command's result.
func (p *progress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
	p.ended = true
}

// meter reports on what is read through it, and waits as the next stage at its end.
type meter struct {
	io.Reader
	progress    *progress
	stage, next string
	done, total int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if m.done += int64(n); errors.Is(err, io.EOF) {
		m.progress.wait(m.next)
	} else {
		m.progress.bytes(m.stage, m.done, m.total)
	}
	return n, err
}

// interruptible lets a command remove its temporary files on Ctrl-C. A second one ends it at once.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
