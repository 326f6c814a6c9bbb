// Command bench measures the built binary beside its peers on a real API server. Run it with
// "make bench"; docs/performance.md gives the method. Its arguments are folders of CRDs.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
)

var sections = []struct {
	name    string
	measure func(*bench)
}{
	{"install", (*bench).install},
	{"scale", (*bench).scale},
	{"memory", (*bench).memory},
	{"objects", (*bench).objects},
	{"removal", (*bench).removal},
	{"audit", (*bench).audit},
	{"large", (*bench).large},
	{"dense", (*bench).dense},
	{"sources", (*bench).sources},
	{"upgrade", (*bench).upgrade},
	{"blocked", (*bench).blocked},
	{"refused", (*bench).refused},
	{"callers", (*bench).callers},
	{"gates", (*bench).gates},
	{"webhook", (*bench).webhook},
	{"idle", (*bench).idle},
	{"failover", (*bench).failover},
	{"backups", (*bench).backups},
	{"start", (*bench).firstStart},
	{"releases", (*bench).releases},
	{"held", (*bench).held},
	{"huge", (*bench).huge},
	{"charts", (*bench).charts},
}

func main() {
	binary := flag.String("binary", "bin/crd-manager", "the crd-manager to measure")
	rounds := flag.Int("rounds", 5, "how many runs each median is of")
	only := flag.String("only", "", "run the sections whose names match this regular expression")
	flag.Parse()
	logrus.SetLevel(logrus.ErrorLevel)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Printf("%d cores, medians of %d\n", runtime.NumCPU(), *rounds)
	for _, section := range sections {
		if regexp.MustCompile(*only).MatchString(section.name) {
			fmt.Printf("\n== %s\n", section.name)
			onFreshCluster(ctx, &bench{binary: *binary, rounds: *rounds, folders: flag.Args()}, section.measure)
		}
	}
}

// must panics rather than exits, so that the servers are stopped on the way out.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type samples []time.Duration

func (s *samples) time(work func()) {
	started := time.Now()
	work()
	*s = append(*s, time.Since(started))
}

func (s samples) median() time.Duration { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s samples) over(other samples) float64 { return float64(s.median()) / float64(other.median()) }

func (s samples) print(what string) {
	round := func(d time.Duration) time.Duration { return d.Round(100 * time.Microsecond) }
	fmt.Printf("  %-58s %10v  (%v to %v)\n", what, round(s.median()), round(slices.Min(s)), round(slices.Max(s)))
}

func atMost(what string, value, goal float64) { verdict(what, value, "at most", goal, value <= goal) }

func atLeast(what string, value, goal float64) { verdict(what, value, "at least", goal, value >= goal) }

func verdict(what string, value float64, relation string, goal float64, isMet bool) {
	outcome := "MISSED"
	if isMet {
		outcome = "met"
	}
	fmt.Printf("> %-58s %10.2f  goal %s %g: %s\n", what, value, relation, goal, outcome)
}
