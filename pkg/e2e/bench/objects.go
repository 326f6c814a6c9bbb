package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func (b *bench) objectsOf(crd, version string) dynamic.ResourceInterface {
	return b.Dynamic.Resource(schema.ParseGroupResource(crd).WithVersion(version)).Namespace(metav1.NamespaceDefault)
}

// fill stores objects, of which the first alone has a colour.
func (b *bench) fill(crd string, from, to int) {
	each(to-from, 32, func(i int) error {
		spec := "size: 1"
		if from+i == 0 {
			spec += ", colour: red"
		}
		_, err := b.objectsOf(crd, "v1").Create(b.ctx, fixture.Object(crd, "v1", fmt.Sprint("object-", from+i), spec), metav1.CreateOptions{})
		return err
	})
}

func (b *bench) listBare(crd, version string, visit func([]unstructured.Unstructured)) {
	for options := (metav1.ListOptions{Limit: objects.PageSize}); ; {
		page := must(b.objectsOf(crd, version).List(b.ctx, options))
		visit(page.Items)
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return
		}
	}
}

func (b *bench) objects() {
	b.migrate()
	b.inspect()
}

// inspect times the manager from a new source to Blocked, which is one pass over the objects.
func (b *bench) inspect() {
	const crd = "inspects.example.com"
	before, after := b.folder(fixture.Simple(crd, wide)), b.folder(fixture.Simple(crd, narrow))
	var peaks []float64
	stored := 0
	for _, count := range []int{10_000, 100_000} {
		manager := b.manager("--no-default-policy")
		b.awaitOutput(manager, "Serving policies")
		b.setPolicy("inspect", before)
		b.awaitPolicy("inspect", isSynced)
		b.fill(crd, stored, count)
		var bare, ours samples
		for range b.rounds {
			bare.time(func() { b.listBare(crd, "v1", func([]unstructured.Unstructured) {}) })
			ours.time(func() {
				b.setPolicy("inspect", after)
				b.awaitPolicy("inspect", func(s v1alpha1.CRDPolicyStatus) bool { return s.CRDs[0].Reason == v1alpha1.ReasonObjectsHarmed })
			})
			b.setPolicy("inspect", before)
			b.awaitPolicy("inspect", isSynced)
		}
		stored, peaks = count, append(peaks, peakMiB(manager))
		manager.Stop()
		bare.print(fmt.Sprint(count, " objects: a bare paged list"))
		ours.print(fmt.Sprint(count, " objects: inspected for a removed field"))
		atMost(fmt.Sprint(count, " objects: inspection over a bare list"), ours.over(bare), 1.5)
	}
	fmt.Printf("  peak memory: %.1f MiB for 10,000 objects, %.1f MiB for 100,000\n", peaks[0], peaks[1])
	atMost("peak memory for 100,000, over that for 10,000", peaks[1]/peaks[0], 1.25)
}

// migrate moves 10,000 objects from version to version. The rate is that of the rewriting, from
// the first update to the last in the audit log; the whole update is given too.
func (b *bench) migrate() {
	const crd, count = "migrates.example.com", 10_000
	at := func(number int) *fixture.CRD { return fixture.New(crd, fixture.Version(fmt.Sprint("v", number), wide)) }
	b.run(b.binary, "apply", "-f", filepath.Join(b.Dir, b.folder(at(1))))
	b.fill(crd, 0, count)
	// The peer's twin goes back and forth between two versions, which are both live as in a migration.
	const twin = "twins.example.com"
	b.createBare([]*fixture.CRD{fixture.New(twin, fixture.Version("v2", wide), fixture.Version("v1", wide))}, 1)
	b.fill(twin, 0, count)
	peerConfig, _, err := b.User("peer", "system:masters") // so that its updates are audited as ours are
	check(err)
	peer := must(dynamic.NewForConfig(peerConfig))

	var bare, rewriting, whole samples
	for round := 1; round <= b.rounds; round++ {
		var all []unstructured.Unstructured
		version, live := fmt.Sprint("v", 1+round%2), must(b.CRDs.Get(b.ctx, twin, metav1.GetOptions{}))
		live.Spec = *compat.WithVersions(&live.Spec, func(v *compat.Version) { v.Storage = v.Name == version })
		must(b.CRDs.Update(b.ctx, live, metav1.UpdateOptions{}))
		b.pause(kube.DefaultServerLag)
		b.listBare(twin, version, func(page []unstructured.Unstructured) { all = append(all, page...) })
		client := peer.Resource(schema.ParseGroupResource(twin).WithVersion(version)).Namespace(metav1.NamespaceDefault)
		bare.time(func() {
			each(count, objects.Concurrency, func(i int) error {
				_, err := client.Update(b.ctx, &all[i], metav1.UpdateOptions{})
				return err
			})
		})
		since := time.Now()
		whole.time(func() { b.run(b.binary, "apply", "-f", filepath.Join(b.Dir, b.folder(at(round+1)))) })
		updates := slices.DeleteFunc(b.requestsSince(user, since),
			func(r testcluster.Request) bool { return r.Resource != "migrates" || !r.IsWrite() })
		rewriting = append(rewriting, updates[len(updates)-1].Time.Sub(updates[0].Time))
	}
	bare.print("10,000 bare updates that move storage")
	rewriting.print("10,000 objects rewritten")
	whole.print("the whole update, with its checks and settling")
	atLeast("rate of rewriting, over that of bare updates", bare.over(rewriting), 0.9)

	manager, others := b.manager("--no-default-policy"), small("other", repairs, wide)
	defer manager.Stop()
	b.awaitOutput(manager, "Serving policies")
	b.setPolicy("migrate", b.folder(others...))
	b.awaitPolicy("migrate", isSynced)
	b.run(b.Kubectl(), "label", "--overwrite", "crd", crd, v1alpha1.LabelPolicy+"=migrate")
	b.setPolicy("migrate", b.folder(append(others, at(b.rounds+2))...))
	isMigrating := func(s v1alpha1.CRDPolicyStatus) bool { return s.CRDs[len(s.CRDs)-1].Migration != nil }
	b.awaitPolicy("migrate", isMigrating)
	b.repair("during a migration", others, small("twin", repairs, wide))
	if !isMigrating(must(b.Policies.Get(b.ctx, "migrate", metav1.GetOptions{})).Status) {
		fmt.Println("  (the migration ended before the last of these repairs)")
	}
	b.awaitPolicy("migrate", isSynced)
}
