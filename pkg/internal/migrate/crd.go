package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// Each version that is put back takes one attempt, and so does each change by another writer.
const maxAttempts = 10

// migration is the work on one CRD.
type migration struct {
	Options
	clients *kube.Clients
	outcome *Outcome

	crd  *plan.CRD
	kind *objects.Kind
	// generation is the CRD's, as first seen at since.
	generation int64
	since      time.Time
	settler    objects.Settler
}

// stop is why a CRD is left as it is.
type stop struct {
	state   State
	message string
}

func (s stop) Error() string { return s.message }

func (m *migration) conclude(err error) {
	m.settler.Close()
	failure := refusal.OfObject(err)
	switch known, isKnown := errors.AsType[stop](err); {
	case isKnown:
		m.outcome.State, m.outcome.Message = known.state, known.message
	case failure.Cause == refusal.ConversionFailed:
		m.outcome.State, m.outcome.Message = Failed, fmt.Sprintf(
			`Objects cannot be converted: %s. "crd-manager audit %s" gives the next step.`, failure.Reason, m.outcome.Name,
		)
	case err != nil:
		m.outcome.State, m.outcome.Message = Failed, failure.Reason+"."
	}
	if m.crd != nil && m.outcome.State == Failed {
		if versions := marks.ReadRecovery(m.crd).Versions(); len(versions) > 0 {
			m.outcome.Message += fmt.Sprintf(" The CRD goes on serving %s, until migrate is run again and finishes.", prose.Few(versions))
		}
	}
}

func (m *migration) run(ctx context.Context) (err error) {
	for range maxAttempts {
		if err = m.attempt(ctx); !errors.Is(err, objects.ErrCRDChanged) {
			break
		}
	}
	return err
}

// attempt returns ErrCRDChanged if it has to start over, after a write of its own too.
func (m *migration) attempt(ctx context.Context) (err error) {
	if err := m.observe(ctx); err != nil {
		return err
	}
	named, count, err := m.kind.NamedVersions(ctx)
	if failure := refusal.OfObject(err); failure.Cause == refusal.Unreadable {
		return m.putBack(ctx, failure.Reason)
	}
	if err != nil {
		return err
	}
	if m.crd.DeletionTimestamp != nil {
		return stop{Migrated, "The CRD is being deleted, so its objects were only made readable."}
	}
	m.outcome.Objects, m.outcome.owner = count, new(objects.OwnerOf(m.crd))
	recovery := marks.ReadRecovery(m.crd)
	change := harm.Migration(&m.crd.Spec, slices.Concat(sets.List(named), m.crd.Status.StoredVersions, recovery.Versions()))
	toLeave := slices.Concat(recovery.Versions(), harm.VersionsThatFailApply(&m.crd.Spec))
	stale := slices.DeleteFunc(sets.List(named), func(name string) bool {
		version := compat.FindVersion(&m.crd.Spec, name)
		return version != nil &&
			(version.Storage || version.Served && !slices.Contains(toLeave, name) && (!m.Deprecated || !version.Deprecated))
	})
	if hiding := change.VersionsToServe(); len(hiding) > 0 && count > 0 {
		if m.Recover || len(stale)+len(recovery.Versions()) > 0 || len(m.crd.Status.StoredVersions) > 1 {
			return m.serve(ctx, hiding)
		}
		m.outcome.Notes = append(m.outcome.Notes, fmt.Sprintf(
			"Nothing names %s, which is not served, so no object was rewritten. If storedVersions was trimmed by hand, use --recover.",
			prose.Few(hiding),
		))
		return nil
	}
	m.outcome.isRewritten = true
	// With one version, an object that can be read is stored at it.
	if len(m.crd.Spec.Versions) > 1 || len(stale) > 0 {
		if err := m.moveObjects(ctx, change, stale); err != nil {
			return err
		}
	}
	if len(m.outcome.Refused) > 0 {
		m.outcome.owner = nil
		return stop{Failed, "The objects below were left as they are, and so was storedVersions."}
	}
	if err := m.trim(ctx); err != nil {
		return err
	}
	return m.endRecovery(ctx, recovery)
}

func (m *migration) observe(ctx context.Context) error {
	crd, err := m.clients.CRDs.Get(ctx, m.outcome.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	m.crd, m.outcome.isRewritten = crd, false
	if m.kind = objects.Of(m.clients, m.crd); m.crd.Generation != m.generation {
		m.generation, m.since = m.crd.Generation, time.Now()
	}
	isNamed := slices.Contains(m.Patterns, m.crd.Name)
	cannot := Skipped
	if isNamed {
		cannot = Failed
	}
	switch {
	case !isNamed && plan.IsDistributions(m.crd, m.Distribution):
		return stop{Skipped, "The distribution provides this CRD. Name it to migrate it all the same."}
	case m.crd.DeletionTimestamp != nil && !m.Recover:
		return stop{cannot, "The CRD is being deleted."}
	case !apihelpers.IsCRDConditionTrue(m.crd, apiextv1.Established) || len(compat.ServedVersions(&m.crd.Spec)) == 0:
		return stop{cannot, fmt.Sprintf(`The CRD is not served. "crd-manager audit %s" says why.`, m.crd.Name)}
	}
	return nil
}

// settle returns when no write that began under an earlier spec can still be stored.
func (m *migration) settle(ctx context.Context) error {
	return m.settler.Wait(ctx, m.since.Add(m.kind.LongestWrite()))
}

// moveObjects rewrites every object that would lose nothing by it.
func (m *migration) moveObjects(ctx context.Context, change harm.Change, stale []string) error {
	m.kind.Admission = m.clients.AdmissionOf(ctx, m.crd.Name)
	if len(m.crd.Status.StoredVersions) > 1 && !m.DryRun {
		if err := m.settle(ctx); err != nil {
			return err
		}
	}
	harmed, err := m.inspect(ctx, change, stale)
	if err != nil {
		return err
	}
	if m.DryRun || m.outcome.Objects == 0 {
		for _, refused := range harmed {
			m.refuse(refused.Object.String(), refused.Err)
		}
		return nil
	}
	var checkpoint objects.Checkpoint
	refuse := func(object *unstructured.Unstructured) error { return harmed[object.GetUID()].Err }
	progress := func(done, total int) { m.Progress(m.crd.Name, done, total) }
	err = m.kind.Migrate(ctx, objects.Migration{Dropped: stale, Refuse: refuse}, &checkpoint, progress)
	if m.outcome.Moved += checkpoint.Moved(); errors.Is(err, objects.ErrCRDChanged) {
		return err
	}
	for _, refused := range checkpoint.Refused() {
		m.refuse(refused.Object.String(), refused.Err)
	}
	if refusal.OfObject(err).IsAboutContent() && len(m.outcome.Refused) > 0 {
		return nil
	}
	return err
}

// trim conflicts if the CRD has changed since its objects were read.
func (m *migration) trim(ctx context.Context) error {
	storage := compat.StorageVersion(&m.crd.Spec)
	old := slices.DeleteFunc(slices.Clone(m.crd.Status.StoredVersions), func(version string) bool { return version == storage })
	if len(old) > 0 && !m.DryRun {
		trimmed, err := objects.TrimStoredVersions(ctx, m.clients, m.crd)
		if err != nil {
			return err
		}
		m.crd = trimmed
	}
	m.outcome.Trimmed = append(m.outcome.Trimmed, old...)
	return nil
}
