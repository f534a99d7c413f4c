package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/coveydb/covey/client"
)

// table aligns rows of cells once it is flushed.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(t, strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

// printable keeps a name or a message from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func byteCount(bytes uint64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, unit := float64(bytes)/1024, 0
	for ; size >= 1024; size /= 1024 {
		unit++
	}
	return fmt.Sprintf("%.1f %cB", size, "KMGTPE"[unit])
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func positionText(p *client.Position) string {
	if p == nil {
		return "-"
	}
	return fmt.Sprintf("e%d/g%d/%d", p.Epoch, p.Generation, p.Length)
}

// timeText can be pasted after --at.
func timeText(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z07:00") }

func ageText(since time.Time) string {
	const day = 24 * time.Hour
	age := max(time.Since(since), 0).Round(time.Second)
	if age >= day {
		return fmt.Sprintf("%dd%dh", age/day, age%day/time.Hour)
	}
	return age.String()
}
