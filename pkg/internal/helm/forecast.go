package helm

import (
	"cmp"
	"fmt"
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Outcome is what Helm itself would do about a CRD.
type Outcome string

const (
	// Deleted is a CRD that leaves the manifest. Its objects go with it.
	Deleted Outcome = "DeletedByHelm"
	// Refused is a CRD over which the upgrade fails.
	Refused Outcome = "RefusedByHelm"
)

// Effect is one outcome of an upgrade, with its cause and the next step.
type Effect struct {
	CRD     string  `json:"crd"`
	Outcome Outcome `json:"outcome"`
	Release string  `json:"release,omitempty"`
	Message string  `json:"message"`
	// Command is the next step, if one command is.
	Command string `json:"command,omitempty"`
	// Advisory means that the CRD is ours on purpose, so the values are probably not meant for Helm.
	Advisory bool `json:"advisory,omitempty"`
}

// Upgrade is a release on its way to a chart.
type Upgrade struct {
	Release cache.ObjectName
	// Templated names the CRDs in the present manifest, and InFolder those in the present chart's crds folder.
	Templated, InFolder sets.Set[string]
	// Next are the CRDs of the new chart, wherever it has them.
	Next []*manifest.CRD
	// Live has those of Templated and Next that exist.
	Live map[string]*apiextv1.CustomResourceDefinition
	// TakesOwnership is Helm's --take-ownership.
	TakesOwnership bool
}

// Forecast returns what Helm would delete or refuse, sorted by CRD. It does no I/O.
func (u Upgrade) Forecast() (effects []Effect) {
	next := map[string]*manifest.CRD{}
	for _, crd := range u.Next {
		next[crd.Name] = crd
		if live := u.Live[crd.Name]; live != nil && crd.IsTemplated() {
			effects = append(effects, u.refusal(live, crd)...)
		}
	}
	for name := range u.Templated {
		if live := u.Live[name]; live != nil && !next[name].IsTemplated() && !marks.IsKeptByHelm(&live.ObjectMeta) {
			effects = append(effects, Deletion(name, next[name]))
		}
	}
	for i := range effects {
		effects[i].Release = u.Release.String()
	}
	slices.SortFunc(effects, func(a, b Effect) int { return cmp.Compare(a.CRD, b.CRD) })
	return effects
}

// Deletion is the effect on a CRD that leaves the templates. Next is nil if it leaves the chart.
func Deletion(crd string, next *manifest.CRD) Effect {
	cause := "The chart drops the CRD, or has it switched off"
	if next != nil {
		cause = "The CRD leaves the chart's templates for " + string(next.Placement)
	}
	return Effect{
		CRD: crd, Outcome: Deleted, Command: "crd-manager protect --level Prune " + crd,
		Message: cause + ", so Helm deletes it with all its objects. Protect it first.",
	}
}

// NotOwned is the effect on a CRD that enters the templates while it exists.
func NotOwned(crd string) Effect {
	return Effect{
		CRD:     crd,
		Outcome: Refused,
		Message: "The chart's templates now have the CRD, and Helm refuses one that exists and is not the " +
			`release's. To hand it to Helm, run "crd-manager helm upgrade" with --take-ownership, and for Helm 4 --force-conflicts too.`,
	}
}

func (u Upgrade) refusal(live *apiextv1.CustomResourceDefinition, next *manifest.CRD) []Effect {
	if !u.Templated.Has(live.Name) && !u.TakesOwnership && !marks.MayJoinHelmRelease(&live.ObjectMeta, u.Release.AsNamespacedName()) {
		effect := NotOwned(live.Name)
		effect.Advisory = live.Labels[v1alpha1.LabelPolicy] != "" && !u.InFolder.Has(live.Name)
		if claim, isClaimed := marks.HelmClaim(&live.ObjectMeta); isClaimed && claim != u.Release.AsNamespacedName() {
			effect.Message = fmt.Sprintf("The chart's templates have the CRD, and Helm refuses it as that of the release %s. "+
				"Switch it off in one of the two.", claim)
		}
		return []Effect{effect}
	}
	dropped := sets.List(sets.New(live.Status.StoredVersions...).Delete(compat.VersionNames(next.Spec())...))
	if len(dropped) == 0 {
		return nil
	}
	effect := Effect{CRD: live.Name, Outcome: Refused, Message: fmt.Sprintf(
		"The chart drops %s, at which objects may be stored, so the API server refuses Helm's write. ", prose.Few(dropped))}
	if slices.Contains(dropped, compat.StorageVersion(&live.Spec)) {
		effect.Message += "Upgrade to a chart that has both versions first, and migrate the objects there."
	} else {
		effect.Message += "Migrate the objects first."
		effect.Command = "crd-manager migrate " + live.Name
	}
	return []Effect{effect}
}
