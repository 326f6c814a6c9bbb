package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// scale compares a policy of 500 CRDs with one of 50. Each run has an empty cluster, since
// deleting 500 CRDs takes longer than starting a server.
func (b *bench) scale() {
	bare, ours, requests := map[int]*samples{50: {}, 500: {}}, map[int]*samples{50: {}, 500: {}}, map[int]int{}
	for round := range b.rounds {
		for _, count := range []int{50, 500} {
			crds := small("group", count, wide)
			onFreshCluster(b.ctx, &bench{}, func(b *bench) { bare[count].time(func() { b.createBare(crds, -1) }) })
			onFreshCluster(b.ctx, &bench{binary: b.binary}, func(b *bench) {
				manager, folder := b.manager("--no-default-policy"), b.folder(crds...)
				b.awaitOutput(manager, "Serving policies")
				b.pause(5 * time.Second) // until then the server holds each new CRDPolicy for 2 s
				ours[count].time(func() { b.setPolicy("many", folder); b.awaitServed(crds) })
				if round == 0 {
					b.awaitPolicy("many", isSynced)
					requests[count] = b.requestsForOneChange(folder, crds[len(crds)-1].Name)
					b.repair(fmt.Sprint("policy of ", count), crds, small("twin", repairs, wide))
					fmt.Printf("  the manager's peak memory: %.0f MiB\n", peakMiB(manager))
				}
			})
		}
	}
	for _, count := range []int{50, 500} {
		bare[count].print(fmt.Sprint(count, " CRDs: bare concurrent creates"))
		ours[count].print(fmt.Sprint(count, " CRDs: one policy"))
	}
	atMost("growth from 50 to 500, over that of bare creates", ours[500].over(*ours[50])/bare[500].over(*bare[50]), 1.2)
	fmt.Printf("  requests for one CRD's change: %d among 50, %d among 500\n", requests[50], requests[500])
}

func (b *bench) requestsForOneChange(folder, name string) int {
	b.awaitQuiet()
	since := time.Now()
	check(
		os.WriteFile(filepath.Join(b.Dir, folder, name+".yaml"),
			[]byte(fixture.YAML(fixture.Simple(name, wide+", shape: {type: string}"))), 0o644),
	)
	b.awaitPolicy("many", func(status v1alpha1.CRDPolicyStatus) bool { return status.ByName()[name].Generation == 2 })
	b.pause(time.Second)
	return len(b.requestsSince(user, since))
}

// memory compares the manager's peak on an empty cluster with that among 1,000 CRDs of 40 kB. They
// carry a copy of themselves in an annotation, as after kubectl apply.
func (b *bench) memory() {
	peak := func() float64 {
		manager := b.manager()
		defer manager.Stop()
		b.awaitOutput(manager, "Loaded")
		b.awaitPolicy("default", isSynced)
		b.pause(3 * time.Second)
		return peakMiB(manager)
	}
	peak() // so that both runs find the policy's CRDs in place
	empty := peak()
	var properties []string
	for i := range 100 {
		properties = append(properties, fmt.Sprintf("field%d: {type: string, description: %s}", i, strings.Repeat("x", 360)))
	}
	crds := small("unrelated", 1000, strings.Join(properties, ", "))
	for _, crd := range crds {
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, "kubectl.kubernetes.io/last-applied-configuration", strings.Repeat("x", 40_000))
	}
	b.createBare(crds, 8)
	crowded := peak()
	fmt.Printf("  peak memory: %.1f MiB on an empty cluster, %.1f MiB among 1,000 unrelated CRDs\n", empty, crowded)
	atMost("MiB above an empty cluster", crowded-empty, 10)
}
