package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/coveydb/covey/test/cluster"
)

// postgres is a primary and two standbys, either of which acknowledges a commit.
type postgres struct {
	dir, bin, port string
	started        []string
	postmasters    []int
	// conns has one connection for each client. pgx prepares each statement once.
	conns []*pgx.Conn
	// unprepared is the same for M1, where a connection seldom meets a statement twice.
	unprepared []*pgx.Conn
}

func startPostgres(ctx context.Context) (*postgres, error) {
	bins, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(bins) == 0 {
		return nil, errors.New("install Debian's postgresql, or pass --alone")
	}
	p := &postgres{bin: bins[len(bins)-1]}
	// Not under the run's directory, which the user postgres cannot enter.
	out, err := p.command(ctx, "mktemp", "-d", "-t", "covey-bench-postgres-XXXXXX").Output()
	if err != nil {
		return nil, fmt.Errorf("make a directory for PostgreSQL: %w", err)
	}
	p.dir = strings.TrimSpace(string(out))
	if err := p.start(ctx); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *postgres) start(ctx context.Context) (err error) {
	if err := p.run(ctx, "initdb", "-A", "trust", "-U", "postgres", "-D", "s1"); err != nil {
		return err
	}
	if p.port, err = p.serve(ctx, "s1", "-c synchronous_standby_names='ANY 1 (s2,s3)'"); err != nil {
		return err
	}
	for _, name := range []string{"s2", "s3"} {
		if err := p.run(ctx, "pg_basebackup", "-R", "-c", "fast", "-D", name, "-d", p.address()+" application_name="+name); err != nil {
			return err
		}
		if _, err := p.serve(ctx, name, ""); err != nil {
			return err
		}
	}
	for range manyClients {
		conn, err := pgx.Connect(ctx, p.address()+" statement_cache_capacity="+strconv.Itoa(4*manyObjects))
		if err != nil {
			return err
		}
		p.conns = append(p.conns, conn)
		if conn, err = pgx.Connect(ctx, p.address()+" default_query_exec_mode=exec"); err != nil {
			return err
		}
		p.unprepared = append(p.unprepared, conn)
	}
	return p.settle(ctx)
}

func (p *postgres) address() string {
	return "host=127.0.0.1 user=postgres sslmode=disable port=" + p.port
}

// command runs as the user postgres if this is root, which PostgreSQL refuses to be.
func (p *postgres) command(ctx context.Context, args ...string) *exec.Cmd {
	if os.Geteuid() == 0 {
		args = append([]string{"runuser", "-u", "postgres", "--"}, args...)
	}
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Dir = p.dir
	return command
}

func (p *postgres) run(ctx context.Context, program string, args ...string) error {
	if out, err := p.command(ctx, slices.Concat([]string{filepath.Join(p.bin, program)}, args)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

func (p *postgres) serve(ctx context.Context, name, options string) (port string, err error) {
	if port, err = freePort(); err != nil {
		return "", err
	}
	// Room for all of M1's tables, and for all the WAL of a run, so that no checkpoint falls into a round.
	options += " -c max_connections=200 -c shared_buffers=2GB -c max_wal_size=16GB -c checkpoint_timeout=1h"
	options += " -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -p " + port
	p.started = append(p.started, name)
	if err := p.run(ctx, "pg_ctl", "start", "-w", "-D", name, "-l", name+".log", "-o", options); err != nil {
		return "", err
	}
	file, err := os.ReadFile(filepath.Join(p.dir, name, "postmaster.pid"))
	if err != nil {
		return "", err
	}
	var id int
	_, err = fmt.Sscan(string(file), &id)
	p.postmasters = append(p.postmasters, id)
	return port, err
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}

func (p *postgres) close() {
	ctx := context.Background()
	for _, conn := range slices.Concat(p.conns, p.unprepared) {
		conn.Close(ctx)
	}
	for _, name := range p.started {
		if err := p.run(ctx, "pg_ctl", "stop", "-m", "immediate", "-D", name); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
		}
	}
	os.RemoveAll(p.dir)
}

func postgresInsert(db, value string) string {
	return "INSERT INTO " + db + ".t (body) VALUES (" + value + ")"
}

func (p *postgres) create(ctx context.Context, client int, db string) error {
	// One round trip and one transaction, as for Covey.
	_, err := p.conns[client].Exec(ctx, fmt.Sprintf(
		"CREATE SCHEMA %s; CREATE TABLE %[1]s.t (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body text); %s",
		db, postgresInsert(db, "'"+body+"'")))
	return err
}

func (p *postgres) insert(ctx context.Context, client int, db string) error {
	_, err := p.conns[client].Exec(ctx, postgresInsert(db, "$1"), body)
	return err
}

func (p *postgres) read(ctx context.Context, client int, db string, id int) error {
	var got string
	return checkBody(p.conns[client].QueryRow(ctx, "SELECT body FROM "+db+".t WHERE id = $1", id).Scan(&got), &got)
}

func (p *postgres) count(ctx context.Context, client int, db string) (n int, err error) {
	err = p.conns[client].QueryRow(ctx, "SELECT count(*) FROM "+db+".t").Scan(&n)
	return n, err
}

func (p *postgres) createMixed(ctx context.Context, client int, db string) error {
	schema := mixedSchema(db+".", "integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY")
	_, err := p.unprepared[client].Exec(ctx, "CREATE SCHEMA "+db+"; "+strings.Join(schema, "; "))
	return err
}

func (p *postgres) latest(ctx context.Context, client int, db string, account int) error {
	var got string
	return checkBody(p.unprepared[client].QueryRow(ctx, fmt.Sprintf(mixedLatest, db+"."), account).Scan(&got), &got)
}

// transfer is one round trip, and one transaction.
func (p *postgres) transfer(ctx context.Context, client int, db string, from, to int) error {
	var batch pgx.Batch
	batch.Queue(fmt.Sprintf(mixedDebit, db+"."), from)
	batch.Queue(fmt.Sprintf(mixedCredit, db+"."), to)
	batch.Queue(fmt.Sprintf(mixedRecord, db+"."), from, body)
	return p.unprepared[client].SendBatch(ctx, &batch).Close()
}

func (p *postgres) processes() []int { return p.postmasters }

// rest has the kernel write out the new tables' files, which would else slow both systems' fsyncs.
func (p *postgres) rest(ctx context.Context) error {
	err := p.settle(ctx)
	syscall.Sync()
	return err
}

func (p *postgres) settle(ctx context.Context) error {
	return cluster.Await(ctx, "both standbys are synchronous and have caught up", func() bool {
		var standbys int
		const query = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'quorum' AND replay_lsn = pg_current_wal_lsn()"
		return p.conns[0].QueryRow(ctx, query).Scan(&standbys) == nil && standbys == 2
	})
}
