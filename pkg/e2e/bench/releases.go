package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// releases has 200 Helm releases of two revisions and 100 kB of templates, in ten namespaces. A fifth of them have a CRD.
func (b *bench) releases() {
	const count = 200
	helm := must(testcluster.Tool("helm3"))
	alone := b.manager("--no-default-policy")
	b.awaitOutput(alone, "Serving policies")
	b.awaitQuiet()
	restAlone := must(alone.ResidentMiB())
	alone.Stop()

	var namespaces []string
	for i := range 10 {
		namespaces = append(namespaces, fmt.Sprint("team-", i))
		must(
			b.Kube.CoreV1().Namespaces().Create(b.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespaces[i]}},
				metav1.CreateOptions{}),
		)
	}
	each(count, 4, func(i int) error {
		chart := b.releaseChart(i)
		for range 2 {
			b.run(helm, "upgrade", "--install", fmt.Sprint("app-", i), chart, "--namespace", namespaces[i%10], "--disable-openapi-validation")
		}
		return nil
	})

	var listed, audited samples
	for range b.rounds {
		listed.time(func() { b.run(helm, "list", "--all-namespaces", "--max=0") })
		audited.time(func() { b.run(b.binary, "audit") })
	}
	listed.print("200 releases: helm list -A")
	audited.print("200 releases: audit")
	atMost("audit, over helm list", audited.over(listed), 1.5)

	policy := &v1alpha1.CRDPolicy{ObjectMeta: metav1.ObjectMeta{Name: "releases"}}
	policy.Spec.Sources = []v1alpha1.Source{{HelmReleases: &v1alpha1.HelmReleasesSource{Namespaces: namespaces}}}
	must(b.Policies.Create(b.ctx, policy, metav1.CreateOptions{}))
	manager := b.manager("--no-default-policy")
	b.awaitPolicy(policy.Name, func(status v1alpha1.CRDPolicyStatus) bool { return isSynced(status) && len(status.CRDs) == count/5 })
	b.awaitQuiet()
	atMost("what following them adds to a manager at rest, in MiB", must(manager.ResidentMiB())-restAlone, 30)
}

func (b *bench) releaseChart(i int) string {
	var settings, fields strings.Builder
	for line := range 2000 {
		fmt.Fprintf(&settings, "    setting-%d: the value %d of release %d\n", line, line*7919%10007, i)
	}
	for field := range 200 {
		fmt.Fprintf(&fields, "field%d: {type: string, description: What field %d of release %d is for}, ", field, field, i)
	}
	files := map[string]string{
		"Chart.yaml": fmt.Sprintf("{apiVersion: v2, name: app-%d, version: 1.0.0}", i),
		"templates/config.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  settings: |\n" +
			settings.String(),
	}
	if i%5 == 0 {
		files["crds/crd.yaml"] = fixture.YAML(fixture.Simple(fmt.Sprintf("kinds.app%d.example.com", i), fields.String()))
	}
	chart := filepath.Join(b.Dir, fmt.Sprint("chart-", i))
	for name, content := range files {
		check(os.MkdirAll(filepath.Dir(filepath.Join(chart, name)), 0o755))
		check(os.WriteFile(filepath.Join(chart, name), []byte(content), 0o644))
	}
	return chart
}
