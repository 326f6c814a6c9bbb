package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

// idle lets a manager and some gates sit for a minute, and then opens the gates one by one.
func (b *bench) idle() {
	const gates = 11
	b.manager()
	b.awaitPolicy("default", isSynced)
	_, kubeconfig, err := b.User("gate")
	check(err)
	b.start(kubeconfig, "wait", "as.one.example.com/v1", "bs.two.example.com", "cs.three.example.com/v1")

	// Discovery is polled every millisecond here, to know the moment that the CRD is served.
	open := func(name string) func() time.Duration {
		g, opened := must(gate.New(b.Config, gate.CRD(name, "v1"))), make(chan time.Time, 1)
		go func() {
			_ = g.Wait(logr.NewContext(b.ctx, logr.Discard()))
			opened <- time.Now()
		}()
		return func() time.Duration {
			b.pause(rand.N(250 * time.Millisecond))
			must(b.CRDs.Create(b.ctx, fixture.Simple(name, narrow), metav1.CreateOptions{}))
			for len(must(b.Discovery.Versions(b.ctx, name, []string{"v1"}))) == 0 {
				b.pause(time.Millisecond)
			}
			served := time.Now()
			return max(0, (<-opened).Sub(served))
		}
	}
	var waiting []func() time.Duration
	for i := range gates {
		waiting = append(waiting, open(fmt.Sprintf("olds.gate%d.example.com", i)))
	}

	b.pause(3 * time.Second)
	since := time.Now()
	b.pause(time.Minute)
	atMost("the manager's requests in a minute, watches and lease aside", float64(len(b.requestsSince(user, since))), 0)
	since = time.Now()
	b.pause(20 * time.Second)
	atMost("requests a second of a gate that has waited a minute", float64(len(b.requestsSince("gate", since)))/time.Since(since).Seconds(), 4)

	var old, young samples
	for _, measure := range waiting {
		old = append(old, measure())
		b.pause(time.Second)
	}
	for i := range gates {
		young = append(young, open(fmt.Sprintf("youngs.gate%d.example.com", i))())
	}
	young.print("from served to open, for a new gate")
	old.print("from served to open, for one that has waited a minute")
	atMost("the slowest new gate, in ms", float64(slices.Max(young).Milliseconds()), 250)
	atMost("the slowest that has waited a minute, in ms", float64(slices.Max(old).Milliseconds()), 250)
}

// failover times a standby from the end of the leader until it holds the lease.
func (b *bench) failover() {
	leader := b.manager()
	b.awaitOutput(leader, "Serving policies")
	var stopped, crashed samples
	takeOver := func(into *samples, end func(*testcluster.Process)) {
		standby := b.manager()
		b.awaitOutput(standby, "Standing by")
		b.pause(time.Second + rand.N(2*time.Second))
		into.time(func() {
			end(leader)
			b.until(func() bool { return strings.Contains(standby.Output(), "acquired lease") })
		})
		leader = standby
	}
	for range b.rounds {
		takeOver(&stopped, func(p *testcluster.Process) { p.Stop() })
		takeOver(&crashed, (*testcluster.Process).Kill)
	}
	stopped.print("after a clean stop")
	crashed.print("after a crash")
	atMost("the slowest after a clean stop, in s", slices.Max(stopped).Seconds(), 3)
	atMost("the slowest after a crash, in s", slices.Max(crashed).Seconds(), kube.LeaseDuration.Seconds()+5)
}
