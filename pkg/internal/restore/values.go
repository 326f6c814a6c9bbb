package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// putBackValues restores the forms that are written through one version.
func (j *job) putBackValues(ctx context.Context, version string) error {
	forms := slices.DeleteFunc(slices.Clone(j.forms), func(f *form) bool { return len(f.lost) == 0 || j.versionFor(f) != version })
	if !compat.HasWebhook(&j.crd.Spec) || version == compat.StorageVersion(&j.crd.Spec) || j.DryRun {
		return j.write(ctx, version, forms, j.fail)
	}

	// What only the storage version can hold would not survive the way through this one.
	harmed, err := j.harmedAt(ctx, version)
	if err != nil {
		return err
	}
	forms = slices.DeleteFunc(forms, func(f *form) bool {
		if path, isHarmed := harmed[f.name()]; isHarmed {
			j.fail(f, fmt.Errorf("a write through %s would lose %s, which the conversion webhook drops there", version, path))
			return true
		}
		return false
	})
	var dropped []*form
	err = j.write(ctx, version, forms, func(f *form, err error) {
		switch {
		case refusal.OfObject(err).Cause != refusal.Altered:
			j.fail(f, err)
		case len(harmed) == 0:
			dropped = append(dropped, f)
		default:
			j.fail(f, fmt.Errorf("the conversion webhook drops its values on the way to storage, "+
				"and storage cannot go back to %s, where other objects would lose %s",
				version, prose.Few(slices.Compact(slices.Sorted(maps.Values(harmed))))))
		}
	})
	if err != nil || len(dropped) == 0 {
		return err
	}
	if err := j.storeAt(ctx, version); err != nil {
		return err
	}
	return j.write(ctx, version, dropped, j.fail)
}

// harmedAt returns the objects that would lose a value if they were stored at a version, each with such a path.
func (j *job) harmedAt(ctx context.Context, version string) (map[cache.ObjectName]fieldpath.Path, error) {
	change := harm.Change{Live: &j.crd.Spec, Desired: storedAt(&j.crd.Spec, version), StoredVersions: j.crd.Status.StoredVersions}
	inspector, err := objects.Of(j.clients, j.crd).Inspector(ctx, &j.crd.Spec, change)
	if err != nil {
		return nil, err
	}
	harmed := map[cache.ObjectName]fieldpath.Path{}
	return harmed, inspector.Scan(ctx, func(object *unstructured.Unstructured, _ harm.Views, harms []harm.Harm) {
		if i := slices.IndexFunc(harms, func(h harm.Harm) bool { return h.Effect == harm.LosesValue }); i >= 0 {
			harmed[cache.MetaObjectToName(object)] = harms[i].Path
		}
	}, func(int, int) {})
}

// write goes past an object that is refused or gone. It calls failed for one at a time.
func (j *job) write(ctx context.Context, version string, forms []*form, failed func(*form, error)) error {
	schema, err := validate.New(compat.RootSchema(&j.crd.Spec, version))
	if err != nil {
		return err
	}
	kind, versions := objects.Through(j.clients, j.stored, version), harm.VersionsToRead(&j.stored.Spec)
	kind.Admission.MayMutate = true // a dry run shows whether a value would stay
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objects.Concurrency)
	done := 0
	for _, f := range forms {
		group.Go(func() error {
			merger := newMerger(f, schema)
			merger.isConverted = compat.HasWebhook(&j.crd.Spec)
			results, isHarmed, err := j.writeOne(ctx, kind, versions, f, merger)
			j.mutex.Lock()
			defer j.mutex.Unlock()
			switch {
			case errors.Is(err, objects.ErrCRDChanged):
				return errors.New("the CRD changed meanwhile; restore again")
			case isHarmed || ctx.Err() != nil:
				return cmp.Or(ctx.Err(), err)
			case objects.IsDeleted(err):
				failed(f, errors.New("the object no longer exists"))
			case err != nil:
				failed(f, err)
			default:
				j.note(f, results)
			}
			done++
			j.Progress(j.outcome.CRD, done, len(forms))
			return nil
		})
	}
	return group.Wait()
}

func (j *job) writeOne(
	ctx context.Context, kind *objects.Kind, versions []string, f *form, m merger,
) (results []valueResult, isHarmed bool, err error) {
	if j.DryRun {
		version := j.versionFor(f)
		if !slices.Contains(compat.ServedVersions(&j.stored.Spec), version) {
			version = versions[0]
		}
		live, err := kind.Get(ctx, version, f.name())
		if err != nil {
			return nil, false, err
		}
		return m.into(live.Object), false, nil
	}
	isHarmed, err = kind.EditOne(ctx, f.name(), versions, func(live harm.Object) bool {
		now := m.into(live)
		changes := slices.Contains(now, putBack)
		if changes || results == nil { // it is called again to check the write
			results = now
		}
		return changes
	})
	return results, isHarmed, err
}

func (j *job) note(f *form, results []valueResult) {
	for i, v := range results {
		problem := Problem{Object: f.name().String(), Path: strings.Join(f.lost[i], "."), Reason: string(v)}
		switch v {
		case isThere:
			// The store keeps a removed field's value until the object is written, and shows it again with the field.
			if len(j.outcome.PutBack) > 0 {
				j.outcome.Restored = len(j.restored.Insert(f.name()))
			}
		case putBack:
			j.outcome.Restored = len(j.restored.Insert(f.name()))
		case setSince, goneSince:
			j.outcome.Left = append(j.outcome.Left, problem)
		case listChanged:
			j.outcome.Failed = append(j.outcome.Failed, problem)
		}
	}
}

func (j *job) fail(f *form, err error) {
	j.outcome.Failed = append(j.outcome.Failed, Problem{Object: f.name().String(), Reason: refusal.OfObject(err).Reason})
}
