package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

const (
	// maxDepth is five times that of the deepest real CRD. The cost of a schema grows with the square of its depth.
	maxDepth = 200
	// maxAliasGrowth is how many bytes aliases may add to a document. No API server stores an object that large.
	maxAliasGrowth = 4 << 20
)

var (
	errTooDeep     = fmt.Errorf("the document is nested more than %d levels deep", maxDepth)
	errAliases     = fmt.Errorf("the document's YAML aliases expand to more than %d MiB", maxAliasGrowth>>20)
	errNoSeparator = errors.New(`two objects have no "---" line between them`)
)

// toJSON returns the objects in the text between two separators: one, or several if it is a stream
// of JSON. It also describes the keys that a mapping repeats, of which the last counts.
func toJSON(text []byte) (objects []json.RawMessage, repeats []string, err error) {
	if err := CheckSize(text); err != nil {
		return nil, nil, err
	}
	if objects, isJSON := jsonStream(text); isJSON {
		return objects, nil, nil
	}
	if isPlain(text) {
		if object, err := yaml.YAMLToJSONStrict(text); err == nil {
			return []json.RawMessage{object}, nil, nil
		}
	}
	if repeats, err = inspect(text); err != nil {
		return nil, nil, err
	}
	object, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, nil, fmt.Errorf("error converting YAML to JSON: %w", err)
	}
	return []json.RawMessage{object}, repeats, nil
}

func jsonStream(text []byte) (objects []json.RawMessage, isJSON bool) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var object json.RawMessage
		if err := decoder.Decode(&object); err != nil {
			return objects, errors.Is(err, io.EOF)
		}
		objects = append(objects, object)
	}
}

// isPlain is true of a block mapping without anchors or an end marker, which needs no second parse.
func isPlain(text []byte) bool {
	for line := range bytes.Lines(text) {
		if trimmed := bytes.TrimSpace(line); len(trimmed) > 0 && trimmed[0] != '#' && !bytes.HasPrefix(line, []byte("---")) {
			return unicode.IsLetter(rune(line[0])) && !bytes.Contains(text, []byte("\n...")) && !mayHaveAnchor(text)
		}
	}
	return true
}

func mayHaveAnchor(text []byte) bool {
	for {
		_, after, found := bytes.Cut(text, []byte("&"))
		if !found || len(after) == 0 {
			return false
		}
		if after[0] > ' ' && after[0] != '&' {
			return true
		}
		text = after
	}
}

// CheckAliases refuses YAML that another library is about to parse, if it is past a limit, or would expand past one.
func CheckAliases(text []byte) error {
	if err := CheckSize(text); err != nil || !mayHaveAnchor(text) {
		return err
	}
	for decoder := yamlnode.NewDecoder(bytes.NewReader(text)); ; {
		var root yamlnode.Node
		if decoder.Decode(&root) != nil {
			return nil // the end, or an error that the other library will report
		}
		if err := (&survey{room: 2*len(text) + maxAliasGrowth}).visit(&root, 0); errors.Is(err, errAliases) || errors.Is(err, errTooDeep) {
			return err
		}
	}
}

// inspect finds what converting to JSON would hide, or spend without bound.
func inspect(text []byte) (repeats []string, err error) {
	var root yamlnode.Node
	decoder := yamlnode.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("error converting YAML to JSON: %w", err)
	}
	s := survey{room: 2*len(text) + maxAliasGrowth}
	switch err := s.visit(&root, 0); {
	case err != nil:
		return nil, err
	case s.secondObject > 0:
		return nil, fmt.Errorf("line %d: %w", s.secondObject, errNoSeparator)
	case !errors.Is(decoder.Decode(new(yamlnode.Node)), io.EOF):
		return nil, errNoSeparator
	}
	return slices.Compact(slices.Sorted(slices.Values(s.repeats))), nil
}

// survey walks a document as if its aliases were expanded.
type survey struct {
	room    int
	repeats []string
	// secondObject is the line at which the document names a kind again.
	secondObject int
}

func (s *survey) visit(node *yamlnode.Node, depth int) error {
	if s.room -= 1 + len(node.Value); s.room < 0 {
		return errAliases
	}
	if depth > maxDepth {
		return errTooDeep
	}
	if node.Alias != nil {
		return s.visit(node.Alias, depth+1)
	}
	if node.Kind == yamlnode.MappingNode {
		seen := map[string]bool{}
		for pair := range slices.Chunk(node.Content, 2) {
			switch key := pair[0]; {
			case !seen[key.Value] || key.Value == "<<":
				seen[key.Value] = true
			case depth == 1 && key.Value == "kind":
				s.secondObject = key.Line
			default:
				s.repeats = append(s.repeats, fmt.Sprintf("line %d repeats the key %q", key.Line, key.Value))
			}
		}
	}
	for _, child := range node.Content {
		if err := s.visit(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
