package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// pgbenchWarmUp does not count: each run has new backends, whose caches are cold.
const pgbenchWarmUp = time.Second

var pgbenchReport = regexp.MustCompile(`actually processed: (\d+)`)

func (p *postgres) generate(ctx context.Context, w workload, dbs []string, d time.Duration) (sample, error) {
	script, mode := pgbenchScript(w, dbs)
	log := filepath.Join(p.dir, "pgbench")
	command := exec.CommandContext(ctx, filepath.Join(p.bin, "pgbench"), "-n", "-f", "-", "-M", mode, "-j", "1", "-c", strconv.Itoa(w.clients),
		"-T", fmt.Sprintf("%.0f", (pgbenchWarmUp+d).Seconds()), "--log", "--log-prefix", log, "--sampling-rate", "0.2", "-D", "prepared=0", "-D", "body="+body, p.address())
	command.Stdin = strings.NewReader(script)
	out, err := command.CombinedOutput()
	if err != nil {
		return sample{}, fmt.Errorf("run pgbench: %w\n%s", err, out)
	}
	report := pgbenchReport.FindStringSubmatch(string(out))
	if report == nil {
		return sample{}, fmt.Errorf("pgbench gave no result:\n%s", out)
	}
	var s sample
	if s.count, err = strconv.Atoi(report[1]); err != nil {
		return s, err
	}
	if w.kind == inserts {
		s.written = s.count
	}
	err = readPgbenchLog(log, d, &s)
	return s, err
}

func pgbenchScript(w workload, dbs []string) (script, mode string) {
	switch {
	case w.kind == reads:
		return fmt.Sprintf("\\set id random(1, %d)\nSELECT body FROM %s.t WHERE id = :id;\n", readRows, dbs[0]), "prepared"
	case len(dbs) == 1:
		return postgresInsert(dbs[0], ":body") + ";\n", "prepared"
	}
	// A table cannot be a parameter, so each client prepares a statement for each of its own schemas.
	share := (len(dbs) + w.clients - 1) / w.clients
	script = "\\if :prepared = 0\n\\set prepared 1\n"
	for k := range share {
		script += fmt.Sprintf("\\set s (:client_id + %d) %% %d\nPREPARE i%d AS %s;\n",
			k*w.clients, len(dbs), k, postgresInsert(strings.ToLower(w.name)+"_:s ", "$1"))
	}
	return script + fmt.Sprintf("\\endif\n\\set k random(0, %d)\nEXECUTE i:k ('%s');\n", share-1, body), "simple"
}

// readPgbenchLog takes the rate and the latencies of the last d from pgbench's sampled log, and removes that.
func readPgbenchLog(prefix string, d time.Duration, s *sample) error {
	logs, _ := filepath.Glob(prefix + ".*")
	if len(logs) != 1 {
		return fmt.Errorf("pgbench left %d logs", len(logs))
	}
	log, err := os.ReadFile(logs[0])
	if err != nil {
		return err
	}
	var latencies []time.Duration
	var last time.Time
	lines := slices.Collect(strings.Lines(string(log)))
	for _, line := range slices.Backward(lines) {
		var client, number, micros, script, endSeconds, endMicros int64
		if _, err := fmt.Sscan(line, &client, &number, &micros, &script, &endSeconds, &endMicros); err != nil {
			return fmt.Errorf("pgbench logged %q: %w", line, err)
		}
		end := time.Unix(endSeconds, endMicros*1000)
		if last = cmp.Or(last, end); last.Sub(end) >= d {
			break
		}
		latencies = append(latencies, time.Duration(micros)*time.Microsecond)
	}
	s.rate = float64(s.count) * float64(len(latencies)) / float64(len(lines)) / d.Seconds()
	s.p50, s.p99 = quantile(latencies, 0.5), quantile(latencies, 0.99)
	return os.Remove(logs[0])
}
