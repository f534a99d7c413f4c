// Command bench measures Covey against PostgreSQL with quorum commit, and at
// scale. docs/performance.md describes the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coveydb/covey/test/cluster"
)

// bench is one run of the command.
type bench struct {
	dir, binary    string
	rounds         int
	duration       time.Duration
	day            time.Duration
	workloads      []string
	alone, quick   bool
	against        string
	profiles       string
	cases          []tenantCase
	tenantNodes    int
	manyObjects    int
	fleetOptions   fleetOptions
	watcherOptions watcherOptions
	timerOptions   timerOptions
	// latency is that of an S3 bucket. With nil, the bucket is a directory.
	latency *time.Duration
}

type part struct {
	name string
	run  func(*bench, context.Context) error
}

var parts = []part{
	{"floor", (*bench).floor},
	{"driver", (*bench).throughDriver},
	{"http", (*bench).throughHTTP},
	{"forwarded", (*bench).forwarded},
	{"failover", (*bench).failover},
	{"moves", (*bench).moves},
	{"resident", (*bench).resident},
	{"busy", (*bench).busy},
	{"large", (*bench).large},
	{"cold", (*bench).cold},
	{"requests", (*bench).requests},
	{"trips", (*bench).trips},
	{"wake", (*bench).wake},
	{"takeovers", (*bench).takeovers},
	{"month", (*bench).month},
	{"tenants", (*bench).tenants},
	{"fleet", (*bench).fleet},
	{"many", (*bench).many},
	{"vectors", (*bench).vectors},
	{"capture", (*bench).capture},
	{"follow", (*bench).follow},
	{"watchers", (*bench).watchers},
	{"method", (*bench).method},
	{"timers", (*bench).timers},
}

// onRequest are the parts that run only if --parts names them.
var onRequest = []string{"fleet", "many", "vectors", "capture", "follow", "watchers", "method", "timers"}

var quickFlags = []string{"--parts=driver,http", "--workloads=W1,W2,W3,R1,C1", "--rounds=3", "--duration=1s"}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	b := new(bench)
	usual := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(onRequest, name) })
	only := flag.String("parts", strings.Join(usual, ","), "the parts to run; there are also "+strings.Join(onRequest, ", "))
	b.fleetOptions.addFlags()
	b.watcherOptions.addFlags()
	b.timerOptions.addFlags()
	workloads := flag.String("workloads", "W1,W2,W3,R1,C1,M1", "the workloads of the parts driver and http")
	cases := flag.String("loads", "", "the cases of the part tenants, with commas between; by default all of "+caseNames(tenantCases()))
	flag.IntVar(&b.tenantNodes, "tenant-nodes", 1, "the nodes of the part tenants: 1, or 3 to send the load to a replica too")
	flag.IntVar(&b.manyObjects, "many-objects", 10_000, "the cold objects of the part many")
	flag.IntVar(&b.rounds, "rounds", 5, "how many calm pairs of rounds each workload gets")
	flag.DurationVar(&b.duration, "duration", 3*time.Second, "the length of one round")
	flag.BoolVar(&b.quick, "quick", false, "answer in two minutes: "+strings.Join(quickFlags, " ")+", with no wait for the bucket between rounds")
	flag.StringVar(&b.against, "against", "", "another covey to compare with, in place of PostgreSQL")
	flag.DurationVar(&b.day, "day", 5*time.Minute, "the real length of the virtual day of the part month")
	flag.BoolVar(&b.alone, "alone", false, "leave PostgreSQL and etcd out")
	flag.StringVar(&b.profiles, "profiles", "", "a directory for each node's CPU profile of each workload, and heap profile of each case of the parts tenants and watchers")
	flag.StringVar(&b.binary, "binary", "", "a covey to measure, in place of a fresh build; the parts method and timers always build their own")
	flag.Func("bucket-latency", "use an S3 bucket in this process, and delay each request by this `duration`", b.parseLatency)
	flag.Parse()
	if b.quick {
		// Flags that were given come last, and so win.
		if err := flag.CommandLine.Parse(slices.Concat(quickFlags, os.Args[1:])); err != nil {
			return err
		}
	}
	b.workloads = strings.Split(*workloads, ",")
	wanted := strings.Split(*only, ",")
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no part %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	if b.rounds < 1 || b.duration < time.Second {
		return errors.New("--rounds must be 1 or more, and --duration 1s or more")
	}
	if b.profiles != "" {
		if err := os.MkdirAll(b.profiles, 0o750); err != nil {
			return fmt.Errorf("--profiles: %w", err)
		}
	}
	if b.manyObjects < 1 {
		return errors.New("--many-objects must be 1 or more")
	}
	if b.day < time.Minute || b.day > day {
		return errors.New("--day must be from 1m to 24h")
	}
	if b.tenantNodes != 1 && b.tenantNodes != 3 {
		return errors.New("--tenant-nodes must be 1 or 3")
	}
	err := errors.Join(b.fleetOptions.check(), b.watcherOptions.check(), b.timerOptions.check())
	if err != nil {
		return err
	}
	if b.cases, err = chooseCases(*cases); err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.dir, err = os.MkdirTemp("", "covey-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.binary == "" {
		if b.binary, err = cluster.Build(ctx, b.dir); err != nil {
			return err
		}
	}
	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	if b.latency != nil {
		fmt.Printf("Each request to the bucket is delayed by %s\n", *b.latency)
	}
	for _, p := range parts {
		if slices.Contains(wanted, p.name) {
			fmt.Printf("\n## %s\n\n", p.name)
			if err := p.run(b, ctx); err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
		}
	}
	return nil
}

func (b *bench) parseLatency(text string) error {
	latency, err := time.ParseDuration(text)
	if err != nil || latency < 0 {
		return errors.New("want a duration of 0 or more, such as 50ms")
	}
	b.latency = &latency
	return nil
}

// withLatency returns the run with a part's own latency, unless the flag gave one.
func (b *bench) withLatency(latency time.Duration) *bench {
	with := *b
	with.latency = cmp.Or(b.latency, &latency)
	return &with
}

// scratch returns a fresh directory that goes with the run.
func (b *bench) scratch(name string) (string, error) {
	return os.MkdirTemp(b.dir, name+"-")
}
