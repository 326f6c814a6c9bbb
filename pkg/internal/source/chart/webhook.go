package chart

import (
	"bytes"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

var caBundlePath = []string{"spec", "conversion", "webhook", "clientConfig", "caBundle"}

// settleWebhooks deals with what a rendering of our own cannot know of the operator's release: its
// name and namespace, and a CA that the templates make anew each time.
func (r *Rendered) settleWebhooks(options Options, again func() (*Rendered, error)) error {
	var second *Rendered
	hasWarned := options.Release != "" && options.Namespace != ""
	for i, file := range r.Files {
		if !bytes.Contains(file.Data, []byte("conversionReviewVersions")) {
			continue
		}
		if !hasWarned {
			hasWarned = true
			r.Warnings = append(r.Warnings,
				file.Name+" has a conversion webhook, whose address may depend on the operator's release; name both the release and its namespace")
		}
		if !bytes.Contains(file.Data, []byte("caBundle")) {
			continue
		}
		if second == nil {
			var err error
			if second, err = again(); err != nil {
				return err
			}
		}
		if i < len(second.Files) && !bytes.Equal(file.Data, second.Files[i].Data) {
			r.dropChangingCAs(&r.Files[i], second.Files[i])
		}
	}
	return nil
}

func (r *Rendered) dropChangingCAs(file *manifest.File, second manifest.File) {
	bundles := map[string]string{}
	read := func(doc manifest.Document) (name, bundle string) {
		name, _, _ = unstructured.NestedString(doc.Content, "metadata", "name")
		bundle, _, _ = unstructured.NestedString(doc.Content, caBundlePath...)
		return name, bundle
	}
	_ = second.Documents(func(doc manifest.Document) error { // decoding the first will say what is wrong
		name, bundle := read(doc)
		bundles[name] = bundle
		return nil
	})
	var settled bytes.Buffer
	err := file.Documents(func(doc manifest.Document) error {
		if name, bundle := read(doc); bundle != bundles[name] {
			unstructured.RemoveNestedField(doc.Content, caBundlePath...)
			r.Warnings = append(r.Warnings,
				fmt.Sprintf("the chart makes a new CA for %s at each rendering, so its caBundle is left out; something else has to inject it", name))
		}
		return json.NewEncoder(&settled).Encode(doc.Content)
	})
	if err == nil {
		file.Data = settled.Bytes()
	}
}
