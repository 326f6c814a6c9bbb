package main

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// backups measures the manager's memory while ten CRDs take an accepted loss at once, each of 45 MB of objects.
func (b *bench) backups() {
	const crds, objectsEach, objectBytes, chartLimitMiB = 10, 45, 1_000_000, 512
	before, after := small("backups", crds, wide), small("backups", crds, narrow)
	manager := b.manager("--no-default-policy", "--remove-after=0s", "--leader-elect=false")
	b.awaitOutput(manager, "Serving policies")
	b.setPolicy("backups", b.folder(before...))
	b.awaitPolicy("backups", isSynced)
	each(crds*objectsEach, 4, func(i int) error {
		noise := make([]byte, objectBytes/2)
		_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}).Read(noise)
		name := before[i%crds].Name
		object := fixture.Object(name, "v1", fmt.Sprint("o-", i), "")
		object.Object["spec"] = map[string]any{"colour": hex.EncodeToString(noise)}
		client := b.Dynamic.Resource(schema.ParseGroupResource(name).WithVersion("v1")).Namespace(metav1.NamespaceDefault)
		_, err := client.Create(b.ctx, object, metav1.CreateOptions{})
		return err
	})

	policy := must(b.Policies.Get(b.ctx, "backups", metav1.GetOptions{}))
	policy.Spec.Sources = []v1alpha1.Source{{Directory: b.folder(after...)}}
	for _, crd := range after {
		policy.Spec.Rules = append(policy.Spec.Rules, v1alpha1.Rule{Name: crd.Name, Accept: []string{"FieldRemoved:spec.colour"}})
	}
	var took samples
	took.time(func() {
		must(b.Policies.Update(b.ctx, policy, metav1.UpdateOptions{}))
		b.awaitPolicy("backups", isSynced)
	})
	b.requireLive(after)
	took.print("10 accepted losses of 45 MB each, with their backups")
	atMost("the manager's peak, in MiB", peakMiB(manager), chartLimitMiB)
}
