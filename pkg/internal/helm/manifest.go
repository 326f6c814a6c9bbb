package helm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	yamlnode "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Object is one object of a release's manifest.
type Object struct {
	Kind schema.GroupVersionKind
	// Name has no namespace if the template gives none.
	Name cache.ObjectName
	// document is the YAML that holds the object, maybe as an item of a list.
	document string
}

// IsCRD reports whether the object is a CustomResourceDefinition.
func (o Object) IsCRD() bool {
	return o.Kind.GroupKind() == schema.GroupKind{Group: kube.CRDResource.Group, Kind: "CustomResourceDefinition"}
}

// Content returns the whole object, or nil if it cannot be read.
func (o Object) Content() (content map[string]any) {
	_ = manifest.File{Data: []byte(o.document)}.Documents(func(doc manifest.Document) error {
		metadata, _ := doc.Content["metadata"].(map[string]any)
		namespace, _ := metadata["namespace"].(string)
		if doc.GroupVersionKind() == o.Kind && metadata["name"] == o.Name.Name && namespace == o.Name.Namespace {
			content = doc.Content
		}
		return nil
	})
	return content
}

// TemplatedCRDs returns the CRDs in the release's manifest.
func (s *Stored) TemplatedCRDs() ([]*manifest.CRD, error) {
	var files []manifest.File
	for i, object := range s.Objects {
		if object.IsCRD() && (i == 0 || s.Objects[i-1].document != object.document || !s.Objects[i-1].IsCRD()) {
			files = append(files, manifest.File{
				Name: object.Name.Name, Data: []byte(object.document), Chart: s.ChartVersion(), Placement: manifest.InTemplates, Lenient: true,
			})
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	set, err := manifest.Consume("the chart's templates", files)
	if err != nil {
		return nil, errors.New(`a CRD in the chart's templates cannot be read; "crd-manager plan --chart" says why`)
	}
	return set.CRDs, nil
}

// heading is all that is needed to tell an object.
type heading struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"metadata"`
	Items []heading `json:"items"`
}

func (h heading) objects(document string) (objects []Object) {
	if strings.HasSuffix(h.Kind, "List") && h.Items != nil {
		for _, item := range h.Items {
			objects = append(objects, item.objects(document)...)
		}
		return objects
	}
	if h.Kind == "" {
		return nil
	}
	name := cache.NewObjectName(h.Metadata.Namespace, h.Metadata.Name)
	return []Object{{Kind: schema.FromAPIVersionAndKind(h.APIVersion, h.Kind), Name: name, document: document}}
}

func objectsIn(text string) (objects []Object, err error) {
	for _, document := range documentsIn(text) {
		read, err := headingOf(withoutBody(document))
		if err != nil || read.Kind == "" || read.APIVersion == "" || read.Metadata.Name == "" && read.Items == nil {
			read, err = headingOf(document) // it is not in the usual block style
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, read.objects(document)...)
	}
	return objects, nil
}

func headingOf(document string) (read heading, err error) {
	if manifest.CheckAliases([]byte(document)) != nil || yaml.Unmarshal([]byte(document), &read) != nil {
		return heading{}, ErrDamaged
	}
	return read, nil
}

// documentsIn cuts a manifest before each separator, so that the parts add up to the whole.
func documentsIn(text string) (documents []string) {
	start, end := 0, 0
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, "---"); found && end > start && (rest == "" || unicode.IsSpace(rune(rest[0]))) {
			documents, start = append(documents, text[start:end]), end
		}
		end += len(line)
	}
	return append(documents, text[start:])
}

// withoutBody leaves out the top-level keys that are no part of a heading. They are most of a manifest, and parsing is slow.
func withoutBody(document string) string {
	var head strings.Builder
	isWanted := true
	for line := range strings.Lines(document) {
		if unicode.IsLetter(rune(line[0])) {
			key, _, _ := strings.Cut(line, ":")
			isWanted = slices.Contains([]string{"apiVersion", "kind", "metadata", "items"}, key)
		}
		if isWanted {
			head.WriteString(line)
		}
	}
	return head.String()
}

// moveVersion returns a manifest in which the objects of a kind name another version. No other byte changes.
func moveVersion(text string, from schema.GroupVersionKind, to string) (string, error) {
	documents := documentsIn(text)
	before, after := from.GroupVersion().String(), schema.GroupVersion{Group: from.Group, Version: to}.String()
	for i, document := range documents {
		var root yamlnode.Node
		if !strings.Contains(document, from.Kind) || yamlnode.Unmarshal([]byte(document), &root) != nil || len(root.Content) == 0 {
			continue
		}
		lines := slices.Collect(strings.Lines(document))
		// From the end, since several may share a line.
		for _, value := range slices.Backward(apiVersionsOf(root.Content[0], from)) {
			if value.Line <= len(lines) && value.Column <= len([]rune(lines[value.Line-1])) {
				line := []rune(lines[value.Line-1])
				lines[value.Line-1] = string(line[:value.Column-1]) + strings.Replace(string(line[value.Column-1:]), before, after, 1)
			}
		}
		documents[i] = strings.Join(lines, "")
	}
	moved := strings.Join(documents, "")
	objects, err := objectsIn(moved)
	if err != nil || slices.ContainsFunc(objects, func(object Object) bool { return object.Kind == from }) {
		return "", fmt.Errorf("its manifest spells %s in a way that cannot be edited in place", before)
	}
	return moved, nil
}

// apiVersionsOf finds the values to edit in an object, or in the items of a list.
func apiVersionsOf(object *yamlnode.Node, kind schema.GroupVersionKind) (found []*yamlnode.Node) {
	if object.Kind != yamlnode.MappingNode {
		return nil
	}
	keys := map[string]*yamlnode.Node{"apiVersion": {}, "kind": {}, "items": {}}
	for pair := range slices.Chunk(object.Content, 2) {
		keys[pair[0].Value] = pair[1]
	}
	if schema.FromAPIVersionAndKind(keys["apiVersion"].Value, keys["kind"].Value) == kind {
		return []*yamlnode.Node{keys["apiVersion"]}
	}
	if strings.HasSuffix(keys["kind"].Value, "List") {
		for _, item := range keys["items"].Content {
			found = append(found, apiVersionsOf(item, kind)...)
		}
	}
	return found
}
