package ensure

import (
	"fmt"
	"io/fs"
	"path"

	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// refusePatches takes the place of kustomize, which an operator should not have to link. Without its
// patches a CRD may lack a field, so only a kustomization that has none is passed over.
func refusePatches(folder manifest.Kustomization) ([]byte, error) {
	for _, name := range manifest.KustomizationNames {
		text := folder.Files[path.Join(folder.Dir, name)]
		if folder.FS != nil {
			text, _ = fs.ReadFile(folder.FS, path.Join(folder.Dir, name))
		}
		var keys map[string]any
		_ = yaml.Unmarshal(text, &keys) // reading it as a file says what is wrong
		for _, key := range []string{"patches", "patchesStrategicMerge", "patchesJson6902", "replacements", "transformers", "components"} {
			if items, _ := keys[key].([]any); len(items) > 0 {
				return nil, fmt.Errorf(`its %s has %s, which only kustomize can apply; embed the output of "kubectl kustomize"`, name, key)
			}
		}
	}
	return nil, manifest.ErrReadAsFiles
}
