package main

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/audit"
)

// audit times the whole command, with its search of the built-in resources, against lists of the objects alone.
func (b *bench) audit() {
	const crdCount, objectCount = 300, 100_000
	crds := small("audit", crdCount, wide)
	b.createBare(crds, 16)
	each(crdCount, 8, func(i int) error {
		b.fill(crds[i].Name, i*objectCount/crdCount, (i+1)*objectCount/crdCount)
		return nil
	})
	var bare, audited samples
	for range b.rounds {
		bare.time(func() {
			each(crdCount, audit.Concurrency, func(i int) error {
				b.listBare(crds[i].Name, "v1", func([]unstructured.Unstructured) {})
				return nil
			})
		})
		command := testcluster.Command(b.ctx, b.kubeconfig, b.binary, "audit")
		audited.time(func() {
			if output := string(must(command.Output())); output != fmt.Sprintf("%d CRDs and %d objects: nothing found.\n", crdCount, objectCount) {
				panic(output)
			}
		})
	}
	bare.print("300 CRDs, 100,000 objects: bare paged lists")
	audited.print("300 CRDs, 100,000 objects: audit")
	atMost("audit, over bare lists", audited.over(bare), 1.5)
	atMost("audit's peak resident size, in MiB", b.peakUntil(b.start(b.kubeconfig, "audit"), "nothing found"), 150)
}
