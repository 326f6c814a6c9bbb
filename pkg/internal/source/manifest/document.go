package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

// Document is one object of a file.
type Document struct {
	metav1.TypeMeta
	// Origin names the file and the place in it.
	Origin string
	JSON   []byte
	// Content is JSON, decoded.
	Content map[string]any

	repeats []string
}

// A parser may quote all that it has read.
const maxParseError = 300

var (
	// helmAction matches a template's actions, and not the literal braces that descriptions have.
	helmAction = regexp.MustCompile(
		`\{\{-?\s*(\$?\.(Values|Release|Chart|Files)\b|(if|range|with|include|template|tpl|toYaml)\s|end\s*-?\}\}|/\*)`,
	)
	// ErrTemplate is part of the error for a file that is one of a chart's templates.
	ErrTemplate = errors.New(`this looks like an unrendered Helm template; give the whole chart, or pass it through "helm template" first`)
	errCRAlone  = errors.New("its lines end in CR alone; save it with LF or CRLF")
)

// part is the text between two separators.
type part struct {
	file   *File
	number int
	text   []byte
}

// eachPart cuts the file at its separators.
func (f *File) eachPart(visit func(part) error) error {
	if f.hasCRAlone() && bytes.Contains(f.Data, []byte("---")) {
		return fmt.Errorf("%s: %w", f.Name, errCRAlone)
	}
	reader := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(f.Data)))
	for number := 1; ; number++ {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		next := part{f, number, text}
		if err != nil {
			return next.failed(err)
		}
		if err := visit(next); err != nil {
			return err
		}
	}
}

func (f *File) hasCRAlone() bool {
	return bytes.Contains(f.Data, []byte("\r")) && !bytes.Contains(bytes.TrimSpace(f.Data), []byte("\n"))
}

func (p part) origin() string { return fmt.Sprintf("%s, document %d", p.file.Name, p.number) }

func (p part) failed(err error) error {
	cause := prose.Clip(err.Error(), maxParseError)
	switch {
	case p.file.hasCRAlone() && bytes.Count(p.file.Data, []byte("\r")) > 1:
		return fmt.Errorf("%s: %s; %w", p.origin(), cause, errCRAlone)
	case p.file.Chart == "" && helmAction.Match(p.file.Data):
		return fmt.Errorf("%s: %s; %w", p.origin(), cause, ErrTemplate)
	}
	return fmt.Errorf("%s: %s", p.origin(), cause)
}

// Documents visits the file's objects, with lists flattened and empty documents left out.
func (f File) Documents(visit func(Document) error) error {
	return f.eachPart(func(p part) error { return p.documents(visit) })
}

// Objects is Documents for a file that may hold other YAML too, such as a list of patches.
func (f File) Objects(visit func(Document) error) error {
	return f.eachPart(func(p part) error {
		if err := p.documents(visit); !errors.Is(err, errNotObject) {
			return err
		}
		return nil
	})
}

func (p part) documents(visit func(Document) error) error {
	objects, repeats, err := toJSON(p.text)
	if err != nil {
		return p.failed(err)
	}
	for i, object := range objects {
		doc := Document{Origin: p.origin(), JSON: object, repeats: repeats}
		if len(objects) > 1 {
			doc.Origin += fmt.Sprint(", object ", i+1)
		}
		var content any
		if err := kjson.UnmarshalCaseSensitivePreserveInts(object, &content); err != nil {
			return p.failed(err)
		}
		if isDeeperThan(maxDepth, content) {
			return p.failed(errTooDeep)
		}
		if err := flatten(doc, content, visit); err != nil {
			return err
		}
	}
	return nil
}

func isDeeperThan(levels int, value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, item := range value {
			if isDeeperThan(levels-1, item) {
				return true
			}
		}
	case []any:
		return levels < 0 || slices.ContainsFunc(value, func(item any) bool { return isDeeperThan(levels-1, item) })
	}
	return levels < 0
}

var errNotObject = errors.New("not a Kubernetes object, which is a mapping with an apiVersion and a kind")

func flatten(doc Document, content any, visit func(Document) error) error {
	if content == nil {
		return nil
	}
	var isMapping bool
	if doc.Content, isMapping = content.(map[string]any); !isMapping || !readType(doc.Content, &doc.TypeMeta) {
		return fmt.Errorf("%s: %w", doc.Origin, errNotObject)
	}
	itemKind, isList := strings.CutSuffix(doc.Kind, "List")
	listed, hasItems := doc.Content["items"]
	if !isList || !hasItems {
		if doc.JSON == nil {
			doc.JSON, _ = json.Marshal(doc.Content) // it was decoded from JSON
		}
		if err := visit(doc); err != nil {
			return fmt.Errorf("%s: %w", doc.Origin, err)
		}
		return nil
	}
	items, areItems := listed.([]any)
	if !areItems && listed != nil {
		return fmt.Errorf("%s: items must be a list of objects", doc.Origin)
	}
	for i, content := range items {
		// The items of a typed list need not repeat their type.
		item := Document{Origin: fmt.Sprintf("%s, item %d", doc.Origin, i+1)}
		if itemKind != "" {
			item.TypeMeta = metav1.TypeMeta{APIVersion: doc.APIVersion, Kind: itemKind}
		}
		if err := flatten(item, content, visit); err != nil {
			return err
		}
	}
	return nil
}

// readType leaves what the object does not name, and is false if it names anything but text.
func readType(object map[string]any, into *metav1.TypeMeta) (isText bool) {
	for key, field := range map[string]*string{"apiVersion": &into.APIVersion, "kind": &into.Kind} {
		if value := object[key]; value != nil {
			if *field, isText = value.(string); !isText {
				return false
			}
		}
	}
	return true
}

// DecodeStrict decodes the document as the API server does, refusing unknown fields.
func DecodeStrict[T any](doc Document) (*T, error) {
	var into T
	unknown, err := kjson.UnmarshalStrict(doc.JSON, &into, kjson.DisallowUnknownFields)
	if err == nil && len(unknown) > 0 {
		err = errors.New(prose.List(unknown, maxUnknown, len(unknown)))
	}
	return &into, err
}
