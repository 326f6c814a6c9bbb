package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// window is how long a steady load is measured for.
const window = 30 * time.Second

func (b *bench) managerOf(policy string, crds ...*fixture.CRD) *testcluster.Process {
	manager := b.manager("--no-default-policy")
	b.awaitOutput(manager, "Serving policies")
	b.setPolicy(policy, b.folder(crds...))
	b.awaitPolicy(policy, isSynced)
	return manager
}

func hasReason(reason string) func(v1alpha1.CRDPolicyStatus) bool {
	return func(s v1alpha1.CRDPolicyStatus) bool { return s.CRDs[0].Reason == reason }
}

const bulky = "bulkies.example.com"

func (b *bench) large() {
	const field = ", bulk: {type: string}"
	manager := b.inspectBulky(500, field, strings.Repeat("x", 400_000))
	atMost("500 objects of 400 kB inspected: peak MiB", peakMiB(manager), 200)
	b.setPolicy("bulky", b.folder(fixture.New(bulky, fixture.Version("v2", wide+field))))
	b.awaitPolicy("bulky", isSynced)
	atMost("and migrated: peak MiB", peakMiB(manager), 200)
}

// dense objects are as large, and take fifty times their size once decoded. They are not migrated,
// since the API server needs gigabytes to write them.
func (b *bench) dense() {
	const field = ", bulk: {type: array, items: {type: object, properties: {'n': {type: integer}}}}"
	manager := b.inspectBulky(20, field, slices.Repeat([]any{map[string]any{"n": 1}}, 50_000))
	atMost("20 objects of 50,000 small items inspected: peak MiB", peakMiB(manager), 200)
}

// inspectBulky has small objects sort first, so that no page's size can be told from those before it.
func (b *bench) inspectBulky(count int, field string, bulk any) *testcluster.Process {
	manager := b.managerOf("bulky", fixture.Simple(bulky, wide+field))
	b.fill(bulky, 0, 600)
	each(count, 4, func(i int) error {
		object := fixture.Object(bulky, "v1", fmt.Sprint("z-", i), "size: 1")
		object.Object["spec"].(map[string]any)["bulk"] = bulk
		_, err := b.objectsOf(bulky, "v1").Create(b.ctx, object, metav1.CreateOptions{})
		return err
	})
	b.setPolicy("bulky", b.folder(fixture.Simple(bulky, narrow+field)))
	b.awaitPolicy("bulky", hasReason(v1alpha1.ReasonObjectsHarmed))
	return manager
}

// sources copies the given files, with other API groups, until they are near a policy's limit.
func (b *bench) sources() {
	if b.lacksRealCRDs() {
		return
	}
	files, folder, size := must(manifest.ReadPaths(b.folders, nil)), b.folder(), 0
	for round := 0; size < 62e6; round++ {
		for i, file := range files {
			text := string(file.Data)
			set, err := manifest.Decode(file.Name, files[i:i+1])
			if err != nil || size >= 62e6 {
				continue
			}
			groups := sets.New[string]()
			for _, crd := range set.CRDs {
				groups.Insert(crd.Spec().Group)
			}
			for group := range groups {
				text = strings.ReplaceAll(text, group, fmt.Sprintf("copy%d.%s", round, group))
			}
			size += len(text)
			check(os.WriteFile(filepath.Join(b.Dir, folder, fmt.Sprintf("%d-%d.yaml", round, i)), []byte(text), 0o644))
		}
	}
	manager := b.manager("--no-default-policy")
	b.awaitOutput(manager, "Serving policies")
	b.setPolicy("sources", folder)
	b.awaitOutput(manager, "Loaded")
	fmt.Printf("  %.0f MB of sources; peak once they are read: %.0f MiB\n", float64(size)/1e6, peakMiB(manager))
	b.awaitPolicy("sources", isSynced)
	fmt.Printf("  peak once they are installed: %.0f MiB\n", peakMiB(manager))
	atMost("peak memory, over the sources", peakMiB(manager)*(1<<20)/float64(size), 4)
}

func (b *bench) largestCRD() *fixture.CRD {
	crds := must(manifest.Decode("CRDS", must(manifest.ReadPaths(b.folders, nil)))).CRDs
	return fixture.Definition(slices.MaxFunc(crds, func(a, b *manifest.CRD) int { return cmp.Compare(a.Size(), b.Size()) }))
}

// cpu is the processor time that a process has used. It needs Linux.
func cpu(process *testcluster.Process) time.Duration {
	_, after, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.PID())))), ") ")
	fields := strings.Fields(after)
	return time.Duration(must(strconv.Atoi(fields[11]))+must(strconv.Atoi(fields[12]))) * 10 * time.Millisecond
}

func (b *bench) blocked() {
	const crd, count = "blocks.example.com", 1000
	manager := b.managerOf("blocked", fixture.Simple(crd, wide))
	b.fill(crd, 0, count)
	b.setPolicy("blocked", b.folder(fixture.Simple(crd, narrow)))
	b.awaitPolicy("blocked", hasReason(v1alpha1.ReasonObjectsHarmed))
	b.pause(3 * time.Second)
	since, before := time.Now(), cpu(manager)
	for turn := 0; time.Since(since) < window; turn++ {
		// Every tenth change is to the object that holds the update.
		must(
			b.objectsOf(crd, "v1").Patch(
				b.ctx,
				fmt.Sprint("object-", turn%10),
				types.MergePatchType,
				fmt.Appendf(nil, `{"spec": {"size": %d}}`, turn+2),
				metav1.PatchOptions{},
			),
		)
		b.pause(time.Until(since.Add(time.Duration(turn+1) * 200 * time.Millisecond)))
	}
	atMost("Blocked, with five changes a second: millicores", 1000*float64(cpu(manager)-before)/float64(time.Since(since)), 10)
	atMost("its requests, watches and lease aside", float64(len(b.requestsSince(user, since))), 0)
}

func (b *bench) refused() {
	const crd, count = "refuses.example.com", 200
	b.managerOf("refused", fixture.Simple(crd, wide))
	b.fill(crd, 0, count)
	policy := filepath.Join(b.Dir, "refusal.yaml")
	check(os.WriteFile(policy, []byte(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: refusal}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: ["*"], resources: [refuses], operations: [UPDATE]}]}
  validations: [{expression: "object.metadata.name != 'object-7'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: refusal}
spec: {policyName: refusal, validationActions: [Deny]}`), 0o644))
	check(testcluster.Command(b.ctx, b.Kubeconfig, b.Kubectl(), "apply", "-f", policy).Run())
	since := time.Now()
	b.setPolicy("refused", b.folder(fixture.New(crd, fixture.Version("v2", wide))))
	b.awaitPolicy("refused", hasReason(v1alpha1.ReasonMigrationFailed))
	b.pause(window)
	writes, most := map[string]int{}, 0
	for _, request := range b.requestsSince(user, since) {
		if request.Resource == "refuses" && request.IsWrite() {
			if writes[request.Name]++; request.Name != "object-7" {
				most = max(most, writes[request.Name])
			}
		}
	}
	fmt.Printf("  %d objects written; the refused one was tried %d times\n", len(writes), writes["object-7"])
	atMost("the most writes of any other object", float64(most), 1)
}

func (b *bench) callers() {
	var crds []*fixture.CRD
	for i := range 15 {
		crds = append(crds, fixture.Simple(fmt.Sprintf("kinds.group%d.example.com", i), wide))
	}
	manager := b.managerOf("callers", crds...)
	url := "http://" + manager.Address() + "/policies/callers"
	ask := func() int {
		response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(b.ctx, http.MethodGet, url, nil)))
		check(err)
		defer response.Body.Close()
		must(io.Copy(io.Discard, response.Body))
		return response.StatusCode
	}
	b.awaitQuiet()
	var calls atomic.Int64
	since := time.Now()
	each(50, -1, func(int) error {
		for ; time.Since(since) < window; b.pause(50 * time.Millisecond) {
			if calls.Add(1); ask() != http.StatusOK {
				return fmt.Errorf("%s is not ready", url)
			}
		}
		return nil
	})
	perSecond, most := map[int64]int{}, 0
	for _, request := range b.requestsSince(user, since) {
		perSecond[request.Time.Unix()]++
		most = max(most, perSecond[request.Time.Unix()])
	}
	fmt.Printf("  %d calls by 50 callers made %d requests\n", calls.Load(), len(b.requestsSince(user, since)))
	atMost("/policies: API requests in the busiest second", float64(most), 20)

	b.run(b.Kubectl(), "patch", "crdpolicy", "callers", "--type=merge", "-p", `{"spec": {"suspend": true}}`)
	b.awaitPolicy("callers", isSynced)
	b.until(func() bool { return ask() == http.StatusOK })
	b.remove(crds[:1])
	deleted, lastOpen := time.Now(), time.Now()
	for asked := deleted; ask() == http.StatusOK; asked = time.Now() {
		lastOpen = asked
		b.pause(10 * time.Millisecond)
	}
	atMost("seconds for which it says ready after a delete", max(0, lastOpen.Sub(deleted).Seconds()), 1)
}

func (b *bench) gates() {
	const count = 200
	b.managerOf("gates", fixture.Simple("gates.example.com", wide))
	rate := func(name, verbs string) float64 {
		config, _, err := b.User(name)
		check(err)
		b.run(b.Kubectl(), "create", "clusterrole", name, "--verb", verbs, "--resource", "crdpolicies,customresourcedefinitions")
		b.run(b.Kubectl(), "create", "clusterrolebinding", name, "--clusterrole", name, "--user", name)
		ctx, cancel := context.WithCancel(logr.NewContext(b.ctx, logr.Discard()))
		var waiting sync.WaitGroup
		defer waiting.Wait()
		defer cancel()
		for range count {
			g := must(gate.New(config, gate.Policy("gates").AtRevision("next")))
			waiting.Go(func() { _ = g.Wait(ctx) })
		}
		b.pause(window + 5*time.Second) // a new gate polls faster
		since := time.Now()
		b.pause(window)
		return float64(
			len(slices.DeleteFunc(must(b.Requests(b.ctx, name)), func(r testcluster.Request) bool { return r.Time.Before(since) })),
		) / time.Since(since).Seconds()
	}
	polling, watching := rate("polling", "get,list"), rate("watching", "get,list,watch")
	fmt.Printf("  200 gates: %.0f requests a second with get and list, %.1f with watch too\n", polling, watching)
	atMost("requests with a watch, over those without", watching/polling, 0.1)
}
