// Drill runs real nodes under faults, and checks what their clients saw.
//
//	go run ./test/drill --seed 1 --duration 2m
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/coveydb/covey/test/cluster"
)

type options struct {
	seed, seeds    uint64
	duration       time.Duration
	nodes, rate    int
	faults         string
	binary, dir    string
	loopback, race bool
	with, without  featureList
	// release is the last release's binary, if a seed upgrades from it.
	release string
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == etcdCommand {
		exit(serveEtcd(os.Args[2:]))
	}
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "picks the settings and the faults")
	flag.Uint64Var(&o.seeds, "seeds", 1, "how many seeds to run, counting up from --seed")
	flag.DurationVar(&o.duration, "duration", 2*time.Minute, "how long each seed's faults go on")
	flag.IntVar(&o.nodes, "nodes", 0, "3, 5, or 6 in three zones; by default the seed picks 3 or 6")
	flag.IntVar(&o.rate, "rate", 100, "operations a second, over all clients")
	flag.StringVar(&o.faults, "faults", "", "only these, with commas between: "+strings.Join(faultNames(), ", "))
	flag.Var(&o.with, "with", "in every seed, with commas between: "+strings.Join(featureNames(), ", "))
	flag.Var(&o.without, "without", "in no seed; the same names as --with")
	flag.StringVar(&o.binary, "binary", "", "./test/drill/node, built with -tags faults; by default the drill builds one")
	flag.StringVar(&o.dir, "dir", "", "where a failing seed's history, logs and data are kept; by default a temporary directory")
	flag.BoolVar(&o.loopback, "loopback", false, "use no network namespaces, and so no partitions, even as root")
	flag.BoolVar(&o.race, "race", false, "build the nodes with the race detector, which needs a C compiler")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, o)
	stop()
	exit(err)
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "drill:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (o options) check() error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case !slices.Contains([]int{0, 3, 5, zonedNodes}, o.nodes):
		return errors.New("--nodes must be 3, 5 or 6")
	case o.seeds == 0 || o.duration <= 0:
		return errors.New("--seeds and --duration must be above zero")
	case o.race && o.binary != "":
		return errors.New("--race builds its own binary, so it cannot go with --binary")
	case slices.ContainsFunc(o.with, o.without.has):
		return errors.New("--with and --without name the same feature")
	case o.rate < 1 || o.rate > 10000:
		return errors.New("--rate must be from 1 to 10000")
	}
	return nil
}

func run(ctx context.Context, o options) (err error) {
	if err := o.check(); err != nil {
		return err
	}
	isolated := !o.loopback && os.Geteuid() == 0
	menu, err := chooseFaults(o.faults, isolated)
	if err != nil {
		return err
	}
	if o.faults != "" && slices.ContainsFunc(menu, fault.needsZones) {
		if o.nodes = cmp.Or(o.nodes, zonedNodes); o.nodes != zonedNodes {
			return errors.New("--faults: only --nodes 6 has a zone to lose")
		}
	}
	work, inside := os.LookupEnv(envInside)
	if !inside {
		if work, err = newWorkDir(o.dir); err != nil {
			return err
		}
	}
	built := filepath.Join(work, "build")
	// The directory stays only if a seed has left evidence in it.
	defer os.Remove(work)
	defer os.RemoveAll(built)
	if !inside {
		if err := o.build(ctx, built); err != nil {
			return err
		}
	}
	o.binary, o.release = cmp.Or(o.binary, filepath.Join(built, "covey")), filepath.Join(built, cluster.Release, "covey")
	var net network
	switch {
	case !isolated:
		fmt.Println("On loopback: partitions need root, and are left out.")
	case !inside:
		return enterNamespaces(work)
	default:
		if net, err = newNetwork(cmp.Or(o.nodes, zonedNodes)); err != nil {
			return err
		}
	}
	return runSeeds(ctx, o, work, net, menu)
}

func newWorkDir(parent string) (string, error) {
	if parent != "" {
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return "", err
		}
	}
	work, err := os.MkdirTemp(parent, "covey-drill-")
	if err != nil {
		return "", err
	}
	return filepath.Abs(work)
}

func runSeeds(ctx context.Context, o options, work string, net network, menu []fault) error {
	total := newReport()
	for seed := o.seed; seed < o.seed+o.seeds; seed++ {
		d := newDrill(o, seed, filepath.Join(work, fmt.Sprintf("seed-%d", seed)), net, menu)
		fmt.Printf("seed %d: %s\n", seed, d.profile)
		r := d.run(ctx)
		if ctx.Err() != nil {
			return errors.Join(errors.New("interrupted"), os.RemoveAll(d.dir))
		}
		r.printSeed(os.Stdout)
		if len(r.problems) > 0 {
			fmt.Printf("  the history, logs and data are in %s\n", d.dir)
		} else if err := os.RemoveAll(d.dir); err != nil {
			return err
		}
		total.add(r)
	}
	total.printTotal(os.Stdout)
	if len(total.failed) > 0 {
		return fmt.Errorf("failed seeds: %v", total.failed)
	}
	return nil
}
