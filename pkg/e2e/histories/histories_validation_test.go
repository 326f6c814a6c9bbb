package histories

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/probe"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// checkValidation demands that a composed spec refuses each value that both releases refuse. The API
// server is asked about a few such values, and about each that the spec seems to accept.
func (k *kindRun) checkValidation(d dice, u *crdUpdate, live *crdSpec) {
	for _, version := range servedOf(live.Versions) {
		var releases []probe.Schema
		isComposed := true
		for _, spec := range []*crdSpec{u.before, u.source, u.overwrite} {
			if spec != nil && serves(spec, version.Name) {
				releases = append(releases, probe.Of(spec, version.Name))
				isComposed = isComposed && !compat.Equal(versionIn(spec, version.Name).Schema, version.Schema)
			}
		}
		if !isComposed || !serves(u.before, version.Name) || !serves(u.source, version.Name) {
			continue
		}
		composed := probe.Of(live, version.Name)
		for i, refused := range probe.Refused(d.Random, releases...) {
			if k.servers.count(sawRefusal); i%50 != 0 && !composed.Accepts(refused) {
				continue
			}
			object := fixture.Object(k.script.name, version.Name, "probe", "")
			object.Object["spec"] = refused["spec"]
			_, err := k.at(k.servers.prompt, version.Name).Create(k.Ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if err == nil {
				k.violate(validationLapsed, "%s takes %s at %s, which both releases refuse",
					k.script.name, compactJSON(refused), version.Name)
				break
			}
		}
	}
}
