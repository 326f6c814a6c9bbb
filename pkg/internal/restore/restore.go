// Package restore undoes an accepted loss from its backup: it gives the CRD the lost fields or version
// back, and then the objects their lost values. It changes nothing else, and can be run again.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Options say how to restore.
type Options struct {
	DryRun bool
	// Fields, if any, are the only paths to restore. For a backup that does not tell what was lost, they say that.
	Fields []fieldpath.Path
	// Progress is called from many goroutines.
	Progress func(crd string, done, total int)
}

// Report is the outcome of one command.
type Report struct {
	DryRun bool `json:"dryRun"`
	// OK means that every lost value is back, or has been set since.
	OK      bool      `json:"ok"`
	Backups []Outcome `json:"backups"`
}

// Outcome is what was done with one backup.
type Outcome struct {
	ID  string `json:"id,omitempty"`
	CRD string `json:"crd"`
	// PutBack describes what the CRD has gained.
	PutBack []string `json:"putBack,omitempty"`
	// Objects counts those of the backup, and Restored those that have got a value back.
	Objects  int `json:"objects"`
	Restored int `json:"restored"`
	// Left are the values that a later edit has replaced, and Failed those that could not be put back.
	Left   []Problem `json:"left,omitempty"`
	Failed []Problem `json:"failed,omitempty"`
	// Error is why the work on the backup stopped.
	Error string `json:"error,omitempty"`
}

// Problem is an object, or one value of it, that was not restored.
type Problem struct {
	Object string `json:"object"`
	Path   string `json:"path,omitempty"`
	Reason string `json:"reason"`
}

// Run restores the newest backup first, so that a value which was lost twice comes back as it last was.
// It checks them all before its first write.
func Run(ctx context.Context, clients *kube.Clients, backups []backup.Opened, options Options) (*Report, error) {
	var jobs []*job
	for _, opened := range slices.Backward(backups) {
		j, err := newJob(ctx, clients, opened, options)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, j)
	}
	report := &Report{DryRun: options.DryRun, OK: true}
	for _, j := range jobs {
		if err := j.run(ctx); err != nil {
			j.outcome.Error = refusal.OfObject(err).Reason
		}
		for _, problems := range [][]Problem{j.outcome.Left, j.outcome.Failed} {
			slices.SortFunc(problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Path, b.Path)) })
		}
		report.Backups = append(report.Backups, j.outcome)
		report.OK = report.OK && j.outcome.Error == "" && len(j.outcome.Failed) == 0
	}
	if len(options.Fields) > 0 && report.OK && !slices.ContainsFunc(jobs, (*job).hasLostValues) {
		return nil, fmt.Errorf("--field: the backup has no lost value at %s", prose.Few(options.Fields))
	}
	return report, context.Cause(ctx)
}

func (j *job) hasLostValues() bool {
	return slices.ContainsFunc(j.forms, func(f *form) bool { return len(f.lost) > 0 })
}

// job is the work on one backup.
type job struct {
	Options
	clients *kube.Clients
	// loss is nil if the backup does not tell what was lost.
	loss  *backup.Loss
	forms []*form
	// crd is as the restore leaves it, and stored as the cluster has it. They differ in a dry run.
	crd, stored *plan.CRD

	mutex    sync.Mutex
	outcome  Outcome
	restored sets.Set[cache.ObjectName]
}

// form is one object at one version, as it was saved.
type form struct {
	*unstructured.Unstructured
	// lost are the locations to restore. With --field, allLost has more.
	lost, allLost []backup.Location
}

func (f *form) name() cache.ObjectName { return cache.MetaObjectToName(f) }

func (f *form) version() string { return f.GroupVersionKind().Version }

// newJob refuses a backup that reaches outside one CRD, or into the metadata of its objects.
func newJob(ctx context.Context, clients *kube.Clients, opened backup.Opened, options Options) (*job, error) {
	j := &job{
		Options: options, clients: clients, loss: opened.Loss, outcome: Outcome{ID: opened.ID, CRD: opened.CRD},
		restored: sets.New[cache.ObjectName](),
	}
	names := sets.New[cache.ObjectName]()
	err := opened.Objects(func(object *unstructured.Unstructured) (err error) {
		if j.stored == nil {
			if j.stored, err = crdOf(ctx, clients, opened.CRD, object); err != nil {
				return err
			}
		}
		saved := &form{Unstructured: object}
		if j.loss != nil {
			saved.lost = j.loss.Values[backup.Key(object.Object)]
			saved.allLost = saved.lost
		}
		j.forms = append(j.forms, saved)
		names.Insert(saved.name())
		return checkForm(saved, j.stored)
	})
	if err == nil && j.stored == nil {
		err = errors.New("the backup holds no object")
	}
	if err != nil {
		return nil, err
	}
	j.outcome.CRD, j.outcome.Objects = j.stored.Name, len(names)
	if j.loss != nil {
		missing := sets.KeySet(j.loss.Values)
		for _, saved := range j.forms {
			missing.Delete(backup.Key(saved.Object))
		}
		for _, key := range sets.List(missing) {
			_, name, _ := strings.Cut(key, " ")
			j.outcome.Failed = append(j.outcome.Failed, Problem{Object: name, Reason: "it was saved, but the backup no longer holds it"})
		}
	}
	return j, nil
}

// crdOf goes by the object's kind, if the backup names no CRD.
func crdOf(ctx context.Context, clients *kube.Clients, name string, object *unstructured.Unstructured) (*plan.CRD, error) {
	candidates := []string{name}
	if name == "" {
		candidates = nil
		_, err := clients.EachCRD(ctx, func(crd *metav1.PartialObjectMetadata) {
			if plan.GroupOf(crd.Name) == object.GroupVersionKind().Group {
				candidates = append(candidates, crd.Name)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for _, candidate := range candidates {
		crd, err := clients.CRDs.Get(ctx, candidate, metav1.GetOptions{})
		if err != nil || name != "" || crd.Spec.Names.Kind == object.GetKind() {
			return crd, err
		}
	}
	return nil, fmt.Errorf("the cluster has no CRD of the kind %q", object.GroupVersionKind().GroupKind())
}

func checkForm(saved *form, crd *plan.CRD) error {
	kind := saved.GroupVersionKind()
	isOutside := func(location backup.Location) bool { return len(location) == 0 || fieldpath.IsMeta(location[0]) }
	switch {
	case kind.Group != crd.Spec.Group || kind.Kind != crd.Spec.Names.Kind:
		return fmt.Errorf("the backup is damaged: this is a %s, and no object of %s", kind.GroupKind(), crd.Name)
	case saved.GetName() == "" || (saved.GetNamespace() == "") != (crd.Spec.Scope == apiextv1.ClusterScoped):
		return errors.New("the backup is damaged: this object has no name, or not the namespace that its kind needs")
	case slices.ContainsFunc(saved.lost, isOutside):
		return errors.New("the backup is damaged: it says that this object lost metadata")
	}
	return nil
}

func (j *job) run(ctx context.Context) error {
	if err := j.putBackSchema(ctx); err != nil {
		return err
	}
	var versions []string
	for _, saved := range j.forms {
		if version := j.versionFor(saved); len(saved.lost) > 0 && !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	for _, version := range versions {
		if err := j.putBackValues(ctx, version); err != nil {
			return err
		}
	}
	return nil
}

// versionFor is the version through which an object gets its values back.
func (j *job) versionFor(saved *form) string {
	if slices.Contains(compat.ServedVersions(&j.crd.Spec), saved.version()) || compat.HasWebhook(&j.crd.Spec) {
		return saved.version()
	}
	return compat.StorageVersion(&j.crd.Spec)
}
