package harm

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// writePath is one schema that objects will pass through after the change, with what they pass
// through today. Only what is new between the two is harm.
type writePath struct {
	schema *compat.Schema
	// view is the version at which the object is read, where a webhook makes each version's its own.
	view string

	// prunedToday is nil if every value that the schema prunes is a loss.
	prunedToday *compat.Schema
	// validToday is nil if the schema validates nothing on this path.
	validToday *compat.Schema
	// scale is the scale subresource that validates writes on this path, and scaleToday the one that does now.
	scale, scaleToday *Scale
	// readsDefaults means that objects may be stored at this version, and read its defaults.
	readsDefaults bool
	// inMigration means that it is our own rewrite that passes through, before the contraction.
	inMigration bool
	// movesObjects means that a migration brings objects under this schema. After it, none looks harmed.
	movesObjects bool

	// differences explain a harm. Where they lie between two versions, a move stands for them.
	differences []compat.Finding
	moves       []compat.Finding
}

func (w writePath) mayPrune() bool { return slices.ContainsFunc(w.differences, prunes) }

// liveSchema is free-form for a CRD from the v1beta1 era, which prunes nothing.
func (c Change) liveSchema(version string) *compat.Schema {
	if c.Live.PreserveUnknownFields {
		return &compat.Schema{Type: "object", XPreserveUnknownFields: ptr.To(true)}
	}
	return compat.RootSchema(c.Live, version)
}

// writePaths leaves out those on which nothing changes. The paths to storage come first.
func (c Change) writePaths() []writePath {
	if c.Desired.PreserveUnknownFields {
		return nil
	}
	paths := slices.Concat(c.storagePaths(), c.versionPaths())
	return slices.DeleteFunc(paths, func(w writePath) bool {
		return !w.inMigration && !w.mayPrune() && !w.changesScale() && (w.validToday == nil && !w.readsDefaults || len(w.differences) == 0)
	})
}

// storagePaths are the storage version's part in every write, and in a migration.
func (c Change) storagePaths() (paths []writePath) {
	storage := compat.StorageVersion(c.Desired)
	base := writePath{moves: c.moves()}
	// Values that only an old version shows are safe while nothing rewrites or drops it.
	from := []string{compat.StorageVersion(c.Live)}
	going := slices.DeleteFunc(compat.VersionNames(c.Live), func(name string) bool {
		wanted := compat.FindVersion(c.Desired, name)
		wasWritten := slices.Contains(c.StoredAt(), name) || slices.Contains(c.FormerStorage, name) && !c.IsRetired(name)
		return !wasWritten || wanted != nil && (wanted.Served || !compat.FindVersion(c.Live, name).Served)
	})
	switch {
	case compat.HasWebhook(c.Live):
		base.view, base.prunedToday, from, going = storage, c.liveSchema(storage), []string{storage}, nil
	case c.NeedsMigration() || len(going) > 0:
		from = VersionsToRead(c.Live)
	default:
		base.prunedToday = c.liveSchema(from[0])
	}
	through := func(schema *compat.Schema) writePath {
		path := base
		path.schema = schema
		for _, version := range from {
			path.differences = append(path.differences, compat.CompareSchemas(c.liveSchema(version), schema)...)
		}
		return path
	}

	paths = append(paths, through(compat.RootSchema(c.Desired, storage)))
	// An object that was valid at a version that goes has to be valid where it is moved.
	for _, version := range going {
		path := through(compat.RootSchema(c.Desired, storage))
		path.prunedToday, path.validToday, path.movesObjects = path.schema, c.liveSchema(version), c.NeedsMigration()
		path.scale, path.scaleToday = scaleOf(c.Desired, storage), scaleOf(c.Live, version)
		path.differences = compat.CompareSchemas(path.validToday, path.schema)
		paths = append(paths, path)
	}
	if c.NeedsMigration() {
		path := through(c.liveSchema(storage))
		path.inMigration, path.scale = true, scaleOf(c.Live, storage)
		paths = append(paths, path)
	}
	return paths
}

// versionPaths are each version that clients will write through, or that objects will stay stored at.
func (c Change) versionPaths() (paths []writePath) {
	for _, version := range c.Desired.Versions {
		live := compat.FindVersion(c.Live, version.Name)
		hasObjects := slices.Contains(c.StoredAt(), version.Name) && !c.NeedsMigration() || version.Storage
		if live == nil || !version.Served && !hasObjects {
			continue
		}
		path := writePath{schema: compat.RootSchema(c.Desired, version.Name), prunedToday: c.liveSchema(version.Name), readsDefaults: hasObjects}
		if version.Served {
			path.validToday = path.prunedToday
			path.scale, path.scaleToday = scaleOf(c.Desired, version.Name), scaleOf(c.Live, version.Name)
		}
		if !hasObjects && !compat.Equal(path.schema, path.prunedToday) {
			// The source never meant this version to have what was carried into it.
			path.prunedToday = compat.Carried.RemovedFrom(path.prunedToday)
		}
		path.differences = compat.CompareSchemas(path.prunedToday, path.schema)
		if compat.HasWebhook(c.Live) {
			path.view = version.Name
		}
		paths = append(paths, path)

		if storage := compat.StorageVersion(c.Desired); compat.HasWebhook(c.Live) && !compat.HasWebhook(c.Desired) && !version.Storage &&
			version.Served {
			// With the webhook gone, this version prunes the object as it is stored.
			paths = append(paths, writePath{
				schema: path.schema, view: storage, differences: compat.CompareSchemas(c.liveSchema(storage), path.schema),
				moves: c.findingsOf(compat.ConversionChanged),
			})
		}
	}
	return paths
}

// moves are the findings by which objects come to be stored at another version. Accepting the move
// of storage goes on counting after that step is taken.
func (c Change) moves() []compat.Finding {
	moves := slices.Concat(c.findingsOf(compat.VersionRemoved), c.findingsOf(compat.StorageChanged),
		c.findingsOf(compat.VersionUnserved), c.findingsOf(compat.ConversionChanged))
	slices.SortStableFunc(moves, func(a, b compat.Finding) int {
		rank := func(f compat.Finding) int {
			// The version that held the objects comes first, also once they have left it, so that its accept goes on counting.
			holds := f.Kind == compat.VersionRemoved && slices.Contains(c.StoredAt(), f.Subject)
			held := f.Kind == compat.VersionRemoved && slices.Contains(c.FormerStorage, f.Subject)
			return slices.Index([]bool{holds, held && c.Accepted.Has(f), held, f.Kind == compat.StorageChanged, true}, true)
		}
		return rank(a) - rank(b)
	})
	if taken := (compat.Finding{Kind: compat.StorageChanged, Subject: compat.StorageVersion(c.Desired)}); c.Accepted.Has(taken) {
		moves = append(moves, taken)
	}
	return moves
}

func (c Change) findingsOf(kind compat.Kind) []compat.Finding {
	return slices.DeleteFunc(slices.Clone(c.Findings), func(f compat.Finding) bool { return f.Kind != kind })
}
