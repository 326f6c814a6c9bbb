package harm

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// Effect is the way in which an object is harmed.
type Effect string

// The harms. No rule can accept the last, since the update could never finish.
const (
	LosesValue        Effect = "LosesValue"
	ChangesValue      Effect = "ChangesValue"
	BecomesInvalid    Effect = "BecomesInvalid"
	CannotBeRewritten Effect = "CannotBeRewritten"
)

// Harm is one effect on one object, and the finding that causes it.
type Harm struct {
	Finding  compat.Finding
	Accepted bool
	Effect   Effect
	// Path is where the object is harmed, and Value what it holds there, if that is lost or changed.
	Path  fieldpath.Path
	Value any
	// View is the version at which the object shows the value, if a webhook converts it.
	View string
	// InMigration means that the harm comes with the rewrite, ahead of the contraction.
	InMigration bool
	// Pinnable means that the value is a default, which a rewrite would store and so keep.
	Pinnable bool
	// WrongType means that the value no longer fits its type, and is removed once that is accepted.
	WrongType bool
	// FailsClients means that the object is of the wrong type at the version that it would move to, or invalid
	// there without an accept. Dropping the old version would not make it valid, so an accept lets that wait.
	FailsClients bool
	// Error is the way in which the object is invalid. It may quote a value.
	Error *field.Error

	schema *compat.Schema
}

// Key is the same for the same effect on the same value, whatever the finding or the view.
func (h Harm) Key() string { return fmt.Sprintf("%s %s %#v", h.Effect, h.Path, h.Value) }

// Views are one object as read at several versions.
type Views map[string]Object

// Judge judges objects under one Change.
type Judge struct {
	change   Change
	paths    []compiledPath
	defaults defaults
	// storage is the schema under which objects will be stored.
	storage *validate.Schema
	// shapes are the live schemas, and borrowed fields the paths that we have added to them.
	shapes   map[string]*node
	borrowed map[string][]fieldpath.Path
	// probed is what is known of a webhook's way with each path.
	probed map[convertedPath]probed
}

type compiledPath struct {
	writePath
	next, pruned, valid *validate.Schema
	onlyRemoves         bool
}

// NewJudge compiles the change's schemas.
func NewJudge(change Change) (judge *Judge, err error) {
	compiled := map[*compat.Schema]*validate.Schema{nil: nil}
	compile := func(schema *compat.Schema) *validate.Schema {
		if _, isKnown := compiled[schema]; !isKnown && err == nil {
			compiled[schema], err = change.Server.Compile(schema)
		}
		return compiled[schema]
	}
	judge = &Judge{change: change, shapes: map[string]*node{}, borrowed: borrowedPaths(change.Live), probed: map[convertedPath]probed{}}
	for _, w := range change.writePaths() {
		onlyRemoves := !slices.ContainsFunc(w.differences, func(f compat.Finding) bool {
			return f.Kind != compat.FieldRemoved || fieldpath.Keeps(w.schema, f.Path())
		})
		judge.paths = append(judge.paths, compiledPath{w, compile(w.schema), compile(w.prunedToday), compile(w.validToday), onlyRemoves})
	}
	for _, version := range change.Live.Versions {
		if schema := compile(change.liveSchema(version.Name)); err == nil {
			judge.shapes[version.Name] = schema.Structural
		}
	}
	judge.storage = compile(compat.RootSchema(change.Desired, compat.StorageVersion(change.Desired)))
	judge.defaults = newDefaults(change, judge.shapes, judge.storage)
	return judge, err
}

// Harms returns what the change would do to an object, accepted or not. A write path whose view
// is missing is passed over.
func (j *Judge) Harms(ctx context.Context, views Views) (harms []Harm) {
	var whole Object
	if !compat.HasWebhook(j.change.Live) {
		whole = views.Merged()
	}
	for _, path := range j.paths {
		object := whole
		if path.view != "" {
			object = views[path.view]
		}
		if object == nil {
			continue
		}
		earlier := len(harms)
		j.judge(ctx, object, path, func(harm Harm, fits func(compat.Kind) bool) {
			harm.View, harm.InMigration, harm.schema = path.view, path.inMigration || harm.WrongType && path.movesObjects, path.schema
			// What an earlier path loses is one loss, however many others would lose it too. To be
			// invalid under another schema is another harm, and so is a value of the wrong type, which we have to remove.
			for i, known := range harms[:earlier] {
				isSame := (known.WrongType || !harm.WrongType) &&
					(harm.Effect != BecomesInvalid || known.schema == path.schema && known.Path == harm.Path)
				if isSame && known.Effect == harm.Effect && known.View == path.view && known.Path.Covers(harm.Path) {
					harms[i].InMigration = known.InMigration || harm.InMigration
					return
				}
			}
			for _, difference := range blame(path.differences, harm, fits) {
				harm.Finding, harm.Accepted = j.change.nameOf(difference, path.writePath)
				harm.Accepted = harm.Accepted && harm.Effect != CannotBeRewritten
				isMistyped := harm.WrongType || difference.Kind == compat.TypeChanged
				harm.FailsClients = harm.Finding.Kind.Moves() && (isMistyped || harm.Error != nil && !harm.Accepted)
				harms = append(harms, harm)
			}
		})
	}
	return harms
}

type reporter func(harm Harm, fits func(compat.Kind) bool)

func (j *Judge) judge(ctx context.Context, object Object, path compiledPath, report reporter) {
	// Defaults are left out: one that fills a pruned place would look like the value itself.
	before, shape := object, j.shapes[j.change.StoredAt()[0]]
	if path.pruned != nil {
		before, shape = path.pruned.Prune(object), path.pruned.Structural
	}
	after := path.next.Prune(before)
	losses(before, after, shape, fieldpath.Root, func(at fieldpath.Path, value any) {
		if !j.isDefault(path, at, value) {
			report(Harm{Effect: LosesValue, Path: at, Value: value},
				func(kind compat.Kind) bool { return kind.Prunes() || value == nil && kind == compat.NullableRemoved })
		}
	})
	if path.readsDefaults && !path.onlyRemoves {
		changedDefaults(before, after, path.pruned.Structural, path.next.Structural, fieldpath.Root, func(at fieldpath.Path, value any) {
			report(Harm{Effect: ChangesValue, Path: at, Value: value, Pinnable: value != nil}, func(kind compat.Kind) bool {
				return kind == compat.DefaultChanged || kind == compat.TypeChanged || kind == compat.FieldTyped || kind == compat.FieldRemoved
			})
		})
	}
	reportScale(object, path, report)
	reportShared(object, path, report)
	if path.inMigration {
		bySchema, byRules := path.next.ValidateRewrite(ctx, after)
		reportErrors(CannotBeRewritten, bySchema, byRules, after, path, report)
	}
	if path.valid == nil || path.onlyRemoves && path.valid == path.pruned && reflect.DeepEqual(before, after) {
		return // the same object under the same constraints
	}
	written := path.next.Read(object)
	bySchema, byRules := path.next.Validate(ctx, written)
	if len(bySchema)+len(byRules) > 0 {
		known, knownByRules := path.valid.Validate(ctx, path.valid.Read(object))
		reportErrors(BecomesInvalid, newErrors(bySchema, known), newErrors(byRules, knownByRules), written, path, report)
		if path.view == "" || path.next == j.storage { // across a webhook, a path need not mean the same
			reportWrongTypes(written, path, j.storage.Structural, report)
		}
	}
}

// isDefault reports whether a value may be no more than a default, which is no loss.
func (j *Judge) isDefault(path compiledPath, at fieldpath.Path, value any) bool {
	if path.view != "" { // a path need not mean the same in two versions
		return path.pruned != nil && isDefault(value, nodeAt(path.pruned.Structural, at))
	}
	return j.defaults.explain(at, value)
}

// newErrors returns the ways of being invalid that the object did not have.
func newErrors(errs, known field.ErrorList) field.ErrorList {
	return slices.DeleteFunc(errs, func(err *field.Error) bool {
		return slices.ContainsFunc(known, func(old *field.Error) bool {
			return old.Field == err.Field && old.Type == err.Type && old.Detail == err.Detail
		})
	})
}

func reportErrors(effect Effect, bySchema, byRules field.ErrorList, object Object, path compiledPath, report reporter) {
	for _, err := range bySchema {
		report(Harm{Effect: effect, Error: err, Path: locate(err.Field, object, path.next.Structural, fieldpath.Root)},
			func(kind compat.Kind) bool { return explains(kind, err) })
	}
	for _, err := range byRules {
		report(Harm{Effect: effect, Error: err, Path: locate(err.Field, object, path.next.Structural, fieldpath.Root)},
			func(kind compat.Kind) bool { return kind == compat.RuleAdded })
	}
}

// InvalidPaths returns the places at which a version refuses an object, and whether the API server
// would still take it back unchanged. The scale subresource may be nil.
func InvalidPaths(ctx context.Context, schema *validate.Schema, scale *Scale, object Object) (paths []fieldpath.Path, isWritable bool) {
	// An object that is stored at another version is read without this one's defaults. A write fills them in.
	written, _ := validate.WithDefaults(Content(object), schema.Structural).(Object)
	for _, key := range []string{"apiVersion", "kind", "metadata"} {
		written[key] = object[key]
	}
	bySchema, byRules := schema.Validate(ctx, written)
	byScale := validate.Scale(scale, written)
	for _, err := range slices.Concat(bySchema, byRules, byScale) {
		paths = append(paths, locate(err.Field, written, schema.Structural, fieldpath.Root))
	}
	return paths, len(paths) == 0 || len(byScale)+len(slices.Concat(schema.ValidateRewrite(ctx, object))) == 0
}
