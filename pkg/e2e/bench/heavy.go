package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// copiesOf returns copies of a CRD in API groups of their own, before and after they lose the field "removed".
func copiesOf(original *fixture.CRD, count int) (before, after []*fixture.CRD) {
	for i := range count {
		crd := original.DeepCopy()
		crd.Spec.Group = fmt.Sprintf("copy%d.example.com", i)
		crd.Name = crd.Spec.Names.Plural + "." + crd.Spec.Group
		after = append(after, crd.DeepCopy())
		compat.RootSchema(&crd.Spec, compat.StorageVersion(&crd.Spec)).Properties["removed"] = compat.Schema{Type: "string"}
		before = append(before, crd)
	}
	return before, after
}

// hold stores objects that have a value in the field "removed".
func (b *bench) hold(crds []*fixture.CRD, perCRD int) {
	each(len(crds)*perCRD, 2, func(i int) error {
		crd := crds[i%len(crds)]
		version := compat.StorageVersion(&crd.Spec)
		object := fixture.Object(crd.Name, version, fmt.Sprint("object-", i), "")
		object.SetKind(crd.Spec.Names.Kind)
		object.Object["removed"] = "a value"
		_, err := b.objectsOf(crd.Name, version).Create(b.ctx, object, metav1.CreateOptions{})
		return err
	})
}

func (b *bench) lacksRealCRDs() bool {
	if len(b.folders) == 0 {
		fmt.Println("  skipped: set CRDS to folders of CRDs, or CRD_MANAGER_TEST_CRDS")
	}
	return len(b.folders) == 0
}

// upgrade takes a field from twenty copies of the largest CRD at once.
func (b *bench) upgrade() {
	if b.lacksRealCRDs() {
		return
	}
	before, after := copiesOf(b.largestCRD(), 20)
	manager := b.managerOf("upgrade", before...)
	fmt.Printf("  20 copies of %s installed: peak %.0f MiB\n", before[0].Spec.Names.Plural, peakMiB(manager))
	b.setPolicy("upgrade", b.folder(after...))
	b.awaitPolicy("upgrade", isSynced)
	atMost("and a field removed from each: peak MiB", peakMiB(manager), 300)
}

// held has an object hold each of forty copies of the largest CRD.
func (b *bench) held() {
	if b.lacksRealCRDs() {
		return
	}
	before, after := copiesOf(b.largestCRD(), 40)
	manager := b.managerOf("held", before...)
	b.hold(before, 1)
	b.setPolicy("held", b.folder(after...))
	b.awaitPolicy("held", func(status v1alpha1.CRDPolicyStatus) bool {
		return !slices.ContainsFunc(status.CRDs, func(crd v1alpha1.CRDStatus) bool { return crd.Reason != v1alpha1.ReasonObjectsHarmed })
	})
	atMost("40 Blocked copies of the largest CRD: peak MiB", peakMiB(manager), 300)
}

// huge plans an update of four CRDs that each have the largest one's schema twice.
func (b *bench) huge() {
	if b.lacksRealCRDs() {
		return
	}
	doubled := b.largestCRD().DeepCopy()
	properties := compat.RootSchema(&doubled.Spec, compat.StorageVersion(&doubled.Spec)).Properties
	properties["twin"] = properties["spec"]
	before, after := copiesOf(doubled, 4)
	b.run(b.binary, "apply", "-f", filepath.Join(b.Dir, b.folder(before...)))
	b.hold(before, 12)
	plan, began := b.start(b.kubeconfig, "plan", "-f", filepath.Join(b.Dir, b.folder(after...))), time.Now()
	peak := b.peakUntil(plan, "Nothing was written")
	fmt.Printf("  plan of four CRDs of 1 MB, with 48 objects: %v\n", time.Since(began).Round(100*time.Millisecond))
	atMost("its peak MiB", peak, 250)
}

// charts has one policy render a chart for each folder of CRDs, with the CRDs in its templates.
func (b *bench) charts() {
	if b.lacksRealCRDs() {
		return
	}
	policy := &v1alpha1.CRDPolicy{ObjectMeta: metav1.ObjectMeta{Name: "charts"}}
	for i, folder := range b.folders {
		chart := b.folder()
		files := map[string]string{
			"Chart.yaml":          fmt.Sprintf("{apiVersion: v2, name: chart-%d, version: 1.0.0}", i),
			"templates/crds.yaml": "{{ range .Files.Glob \"files/*\" }}\n---\n{{ toString . }}{{ end }}",
		}
		for n, file := range must(manifest.ReadPaths([]string{folder}, nil)) {
			files[fmt.Sprint("files/", n)] = string(file.Data)
		}
		for name, content := range files {
			check(os.MkdirAll(filepath.Dir(filepath.Join(b.Dir, chart, name)), 0o755))
			check(os.WriteFile(filepath.Join(b.Dir, chart, name), []byte(content), 0o644))
		}
		policy.Spec.Sources = append(policy.Spec.Sources, v1alpha1.Source{Chart: &v1alpha1.ChartSource{Ref: chart}})
	}
	manager := b.manager("--no-default-policy")
	b.awaitOutput(manager, "Serving policies")
	must(b.Policies.Create(b.ctx, policy, metav1.CreateOptions{}))
	b.awaitPolicy(policy.Name, isSynced)
	atMost(fmt.Sprint(len(b.folders), " charts, without the child that renders one: peak MiB"), peakMiB(manager), 300)
}
