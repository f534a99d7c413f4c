package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strings"

	"github.com/peterh/liner"
)

// Interact runs a shell on the process's terminal until the user leaves. It keeps
// the history in a file, unless historyPath is empty.
func (s *Shell) Interact(ctx context.Context, historyPath string) error {
	defer s.leave()
	// A Ctrl-C that comes just after its statement must not end the process.
	stray := make(chan os.Signal, 1)
	signal.Notify(stray, os.Interrupt)
	defer signal.Stop(stray)

	editor := liner.NewLiner()
	defer editor.Close()
	editor.SetCtrlCAborts(true)
	editor.SetMultiLineMode(true)
	editor.SetWordCompleter(complete)
	history := history{editor, historyPath}
	s.warn(history.load())

	fmt.Fprintf(s.err, "Connected to %s. Enter \".help\" for usage hints.\n", s.object)
	var input splitter
	for {
		line, err := editor.Prompt(s.prompt(input.idle()))
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
			input = splitter{}
			continue
		case errors.Is(err, io.EOF):
			fmt.Fprintln(s.err)
			return nil
		case err != nil:
			return err
		}
		s.warn(history.add(line))
		if err := s.runLine(ctx, &input, line); errors.Is(err, errQuit) {
			return nil
		} else if err != nil {
			fmt.Fprintln(s.err, "Error:", shown{err})
		}
	}
}

func (s *Shell) runLine(ctx context.Context, input *splitter, line string) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	pieces, err := input.add(line)
	for i := 0; i < len(pieces) && err == nil; i++ {
		err = s.runPiece(ctx, pieces[i])
	}
	if err != nil && ctx.Err() != nil && s.session.InTransaction() {
		return fmt.Errorf("%w; that rolls the transaction back, so enter ROLLBACK to go on", err)
	}
	return err
}

// prompt has a star while a transaction is open.
func (s *Shell) prompt(idle bool) string {
	prompt := s.object
	if s.session.InTransaction() {
		prompt += "*"
	}
	if !idle {
		prompt = fmt.Sprintf("%*s", len(prompt), "...")
	}
	return prompt + "> "
}

func (s *Shell) leave() {
	if s.session.InTransaction() {
		fmt.Fprintln(s.err, "The open transaction is rolled back.")
	}
	s.rollBack()
}

func (s *Shell) warn(err error) {
	if err != nil {
		fmt.Fprintln(s.err, "Warning: the history will not be kept:", err)
	}
}

// complete finishes dot commands. Anywhere else a tab is a space, because pasted
// SQL has tabs between its words.
func complete(line string, position int) (head string, completions []string, tail string) {
	runes := []rune(line)
	head, tail = string(runes[:position]), string(runes[position:])
	if found := matching(head); head != "" && len(found) > 0 {
		for _, c := range found {
			completions = append(completions, c.name+" ")
		}
		return "", completions, tail
	}
	return head, []string{" "}, tail
}

// history appends each line as it is entered, so that shells can share the file.
// After an error it stops using the file.
type history struct {
	editor *liner.State
	path   string
}

const maxHistoryLineBytes = 64 << 10

func (h *history) load() error {
	data, err := os.ReadFile(h.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	kept := lines[max(0, len(lines)-liner.HistoryLimit):]
	for _, line := range kept {
		h.editor.AppendHistory(line)
	}
	if len(lines) > 2*liner.HistoryLimit {
		err = os.WriteFile(h.path, []byte(strings.Join(kept, "\n")+"\n"), 0o600)
	}
	return h.stopOn(err)
}

func (h *history) add(line string) error {
	if strings.TrimSpace(line) == "" {
		return nil
	}
	h.editor.AppendHistory(line)
	if h.path == "" || len(line) > maxHistoryLineBytes {
		return nil
	}
	file, err := os.OpenFile(h.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return h.stopOn(err)
	}
	_, err = fmt.Fprintln(file, line)
	return h.stopOn(errors.Join(err, file.Close()))
}

func (h *history) stopOn(err error) error {
	if err != nil {
		h.path = ""
	}
	return err
}
