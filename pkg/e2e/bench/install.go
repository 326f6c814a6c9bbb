package main

import (
	"fmt"
	"slices"
	"time"

	wranglercrd "github.com/rancher/wrangler/v3/pkg/crd"
	apiextclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// install times the given CRDs onto an empty cluster, and again with nothing changed.
func (b *bench) install() {
	if len(b.folders) == 0 {
		fmt.Println("  skipped: set CRDS to folders of CRDs, or CRD_MANAGER_TEST_CRDS")
		return
	}
	var crds []*fixture.CRD
	for _, source := range must(manifest.Decode("CRDS", must(manifest.ReadPaths(b.folders, nil)))).CRDs {
		crds = append(crds, fixture.Definition(source))
	}
	var files []string
	for _, folder := range b.folders {
		files = append(files, "-f", folder)
	}
	wrangler := must(apiextclient.NewForConfig(b.Config)).CustomResourceDefinitions()

	// Wrangler writes into what it is given, so each run gets copies, made before the clock starts.
	copies := make([]*fixture.CRD, len(crds))
	prepare := func() {
		for i, crd := range crds {
			copies[i] = crd.DeepCopy()
		}
		b.pause(time.Second) // the server tidies up after the last run
	}

	type contender struct {
		name        string
		install     func()
		cold, again samples
	}
	bare := &contender{name: "bare concurrent creates", install: func() { b.createBare(crds, -1) }}
	batch := &contender{
		name:    "wrangler BatchCreateCRDs",
		install: func() { check(wranglercrd.BatchCreateCRDs(b.ctx, wrangler, nil, time.Minute, copies)) },
	}
	kubectl := &contender{
		name:    "kubectl apply --server-side",
		install: func() { b.run(b.Kubectl(), append([]string{"apply", "--server-side"}, files...)...) },
	}
	ours := &contender{name: "crd-manager apply", install: func() { b.run(b.binary, append([]string{"apply"}, files...)...) }}
	contenders, writes := []*contender{bare, batch, kubectl, ours}, 0

	bare.install() // to warm the server
	for round := range b.rounds {
		for i := range contenders {
			c := contenders[(i+round)%len(contenders)]
			b.remove(crds)
			prepare()
			c.cold.time(func() { c.install(); b.awaitServed(crds) })
			if c == bare {
				continue
			}
			prepare()
			since := time.Now()
			c.again.time(func() { c.install(); b.awaitServed(crds) })
			if c == ours {
				writes += len(slices.DeleteFunc(b.requestsSince(user, since), func(r testcluster.Request) bool { return !r.IsWrite() }))
			}
		}
	}
	for _, c := range contenders {
		c.cold.print(fmt.Sprintf("%d CRDs, cold: %s", len(crds), c.name))
	}
	atMost("cold, over bare creates", ours.cold.over(bare.cold), 1.05)
	atMost("cold, over the faster peer", max(ours.cold.over(batch.cold), ours.cold.over(kubectl.cold)), 0.9)
	for _, c := range contenders[1:] {
		c.again.print("nothing changed: " + c.name)
	}
	atMost("nothing changed, over wrangler", ours.again.over(batch.again), 0.33)
	atMost("nothing changed, writes", float64(writes), 0)

	b.remove(crds)
	manager := b.manager("--no-default-policy")
	b.awaitOutput(manager, "Serving policies")
	b.setPolicy("real", b.folder(crds...))
	b.awaitPolicy("real", isSynced)
	fmt.Printf("  the manager's peak memory with these CRDs: %.0f MiB\n", peakMiB(manager))
}
