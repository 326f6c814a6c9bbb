package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"time"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// putBack adds the version that the server's reason names.
func (m *migration) putBack(ctx context.Context, reason string) error {
	name := path.Base(reason)
	switch {
	case len(validation.IsDNS1035Label(name)) > 0 || compat.FindVersion(&m.crd.Spec, name) != nil:
		return stop{Failed, "The kind cannot be listed: " + reason + "."}
	case !m.Recover:
		return stop{
			Failed,
			fmt.Sprintf(
				"Objects are stored at %s, which has left the CRD, so the kind cannot be listed. --recover puts it back while they are rewritten.",
				name,
			),
		}
	}
	r := marks.ReadRecovery(m.crd)
	r.Added = append(r.Added, name)
	m.crd.Spec.Versions = append(m.crd.Spec.Versions, compat.Version{
		Name: name, Served: true, Subresources: compat.FindVersion(&m.crd.Spec, compat.StorageVersion(&m.crd.Spec)).Subresources,
		Schema: &apiextv1.CustomResourceValidation{OpenAPIV3Schema: marks.RecoverySchema()},
	})
	return m.beginRecovery(ctx, r, name)
}

// serve lets the objects be read at versions that may hide values.
func (m *migration) serve(ctx context.Context, versions []string) error {
	if !m.Recover {
		return stop{
			Failed,
			fmt.Sprintf(
				"%s is not served, and the objects cannot be moved safely without reading them there. --recover serves it meanwhile.",
				prose.Few(versions),
			),
		}
	}
	r := marks.ReadRecovery(m.crd)
	r.Served = append(r.Served, versions...)
	m.crd.Spec = *compat.WithVersions(&m.crd.Spec, func(v *compat.Version) { v.Served = v.Served || slices.Contains(versions, v.Name) })
	return m.beginRecovery(ctx, r, versions...)
}

func (m *migration) beginRecovery(ctx context.Context, r marks.Recovery, versions ...string) error {
	if m.DryRun {
		m.outcome.Recovered = versions
		return stop{Migrated, "What is stored there cannot be checked until it is served."}
	}
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&m.crd.ObjectMeta, marks.RecoveryKey, string(text))
	if err := m.writeSpec(ctx); err != nil {
		return err
	}
	return objects.ErrCRDChanged
}

// endRecovery leaves the spec as it was found, and then makes sure that the kind lists.
func (m *migration) endRecovery(ctx context.Context, r marks.Recovery) error {
	if m.outcome.Recovered = r.Versions(); !metav1.HasAnnotation(m.crd.ObjectMeta, marks.RecoveryKey) || m.DryRun {
		return nil
	}
	m.crd.Spec = *compat.WithVersions(&m.crd.Spec, func(v *compat.Version) { v.Served = v.Served && !slices.Contains(r.Served, v.Name) })
	m.crd.Spec.Versions = slices.DeleteFunc(m.crd.Spec.Versions,
		func(v compat.Version) bool { return !v.Storage && slices.Contains(r.Added, v.Name) })
	delete(m.crd.Annotations, marks.RecoveryKey)
	if err := m.writeSpec(ctx); err != nil {
		return err
	}
	m.outcome.owner = new(objects.OwnerOf(m.crd))
	return m.kind.ProbeList(ctx, true)
}

// writeSpec returns once the new spec is in force.
func (m *migration) writeSpec(ctx context.Context) error {
	var written *apiextv1.CustomResourceDefinition
	err := m.settler.Around(ctx, m.kind, func() (err error) {
		written, err = m.clients.CRDs.Update(ctx, m.crd, metav1.UpdateOptions{FieldManager: marks.FieldManager})
		return err
	})
	if err != nil {
		return objects.ConflictAsChange(err)
	}
	m.crd, m.kind, m.generation, m.since = written, objects.Of(m.clients, written), written.Generation, time.Now()
	return m.settle(ctx)
}
