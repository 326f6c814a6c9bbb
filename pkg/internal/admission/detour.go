package admission

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// The API server holds what all of a CRD's versions share, such as the schema of a single one, in a place of
// its own. After a round of webhooks it leaves that place as it was if the versions now differ, and then refuses
// the CRD for having both. So a patch that makes them differ takes three calls:
//
//  1. the chart's first webhook sets detourKey, as a label and an annotation;
//  2. the label has its second called, which empties the versions and puts the real spec into the annotation;
//  3. that has the first called again, in a second round, and it moves the spec back.
//
// The annotation carries all the state, so each call may reach another replica.
const detourKey = "crdmanager.cattle.io/webhook-detour"

// needsDetour reports whether the versions share something in sent, and differ in it in stored.
func needsDetour(sent, stored *compat.Spec) bool {
	return slices.ContainsFunc([]func(compat.Version) compat.Version{
		func(v compat.Version) compat.Version { return compat.Version{Schema: v.Schema} },
		func(v compat.Version) compat.Version { return compat.Version{Subresources: v.Subresources} },
		func(v compat.Version) compat.Version {
			return compat.Version{AdditionalPrinterColumns: v.AdditionalPrinterColumns}
		},
		func(v compat.Version) compat.Version { return compat.Version{SelectableFields: v.SelectableFields} },
	}, func(part func(compat.Version) compat.Version) bool {
		differs := func(spec *compat.Spec) bool {
			return slices.ContainsFunc(spec.Versions[min(1, len(spec.Versions)):],
				func(v compat.Version) bool { return !equality.Semantic.DeepEqual(part(v), part(spec.Versions[0])) })
		}
		return len(sent.Versions) > 0 && !equality.Semantic.DeepEqual(part(sent.Versions[0]), compat.Version{}) && !differs(sent) &&
			differs(stored)
	})
}

// detour is one manager's way through those calls, for one write.
type detour struct {
	update
	manager string
}

// key differs from one that an interrupted detour has left on the CRD.
func (d detour) key() string { return d.manager + " " + d.live.ResourceVersion + " " }

// carried is empty in the second call, and the spec in the third.
func (d detour) carried() (spec string, hasBegun bool) {
	return strings.CutPrefix(d.sent.Annotations[detourKey], d.key())
}

func (d detour) begin() *plan.CRD {
	crd := &plan.CRD{ObjectMeta: *d.sent.ObjectMeta.DeepCopy(), Spec: d.sent.Spec}
	metav1.SetMetaDataAnnotation(&crd.ObjectMeta, detourKey, d.key())
	metav1.SetMetaDataLabel(&crd.ObjectMeta, detourKey, "true")
	return crd
}

func (d detour) carry(stored *plan.CRD) (*plan.CRD, error) {
	spec, err := json.Marshal(&stored.Spec)
	crd := &plan.CRD{ObjectMeta: stored.ObjectMeta, Spec: *compat.WithVersions(&stored.Spec, func(v *compat.Version) {
		v.Schema, v.Subresources, v.AdditionalPrinterColumns, v.SelectableFields = nil, nil, nil, nil
	})}
	metav1.SetMetaDataAnnotation(&crd.ObjectMeta, detourKey, d.key()+string(spec))
	return crd, err
}

func (d detour) finish(spec string) (*plan.CRD, error) {
	crd := &plan.CRD{ObjectMeta: *d.sent.ObjectMeta.DeepCopy()}
	delete(crd.Annotations, detourKey)
	return crd, json.Unmarshal([]byte(spec), &crd.Spec)
}
