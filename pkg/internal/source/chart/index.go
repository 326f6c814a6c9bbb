package chart

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const versionsShown = 5

var errNoIndex = errors.New("this is no chart repository: its index.yaml cannot be read")

// Listed is the little that is needed of a version in a repository's index. Helm's own package for that decodes
// all of the index, and links the plugin runtime, which would cost every manager memory.
type Listed struct {
	Version string   `json:"version"`
	URLs    []string `json:"urls"`
	Digest  string   `json:"digest"`
}

// Locate returns the address of a chart in the repository at the session's address, and its digest if the index has one.
func Locate(session *fetch.Session, name, version string) (address, digest string, err error) {
	if err := CheckVersion(version); err != nil {
		return "", "", err
	}
	index := session.Address.JoinPath("index.yaml")
	text, err := session.Get(index.String())
	if err != nil {
		return "", "", err
	}
	listed, err := findIn(bytes.TrimPrefix(text, []byte("\ufeff")), name, version)
	if err != nil {
		return "", "", err
	}
	archive, err := index.Parse(listed.URLs[0])
	if err != nil {
		return "", "", fmt.Errorf("index.yaml: %w", err)
	}
	if !fetch.IsAddress(listed.URLs[0]) {
		archive.RawQuery = index.RawQuery
	}
	if listed.Digest != "" {
		digest = "sha256:" + strings.TrimPrefix(listed.Digest, "sha256:")
	}
	return archive.String(), digest, nil
}

func findIn(index []byte, name, version string) (Listed, error) {
	entries, err := entriesOf(index, name)
	if err != nil {
		return Listed{}, err
	}
	var versions []string
	for i, entry := range entries {
		if i >= versionsShown && !bytes.Contains(entry, []byte(strings.TrimPrefix(version, "v"))) {
			continue
		}
		var listed []Listed
		if manifest.CheckAliases(entry) != nil || yaml.Unmarshal(entry, &listed) != nil || len(listed) != 1 {
			return Listed{}, errNoIndex
		}
		if SameVersion(listed[0].Version, version) && len(listed[0].URLs) > 0 {
			return listed[0], nil
		}
		versions = append(versions, listed[0].Version)
	}
	if len(entries) == 0 {
		return Listed{}, fmt.Errorf("the repository has no chart %q", name)
	}
	return Listed{}, fmt.Errorf("the repository has no version %s of %s; it has %s", version, name,
		prose.List(versions, versionsShown, len(entries)))
}

// entriesOf returns each version of a chart, as a list of one item.
func entriesOf(index []byte, name string) (entries [][]byte, err error) {
	if entries, isBlock := cutEntries(index, name); isBlock {
		return entries, nil
	}
	if !json.Valid(index) {
		if err := manifest.CheckAliases(index); err != nil {
			return nil, fmt.Errorf("index.yaml: %w", err)
		}
		index, _ = yaml.YAMLToJSON(index) // the next step fails too
	}
	var all struct{ Entries map[string]json.RawMessage }
	var items []json.RawMessage
	if json.Unmarshal(index, &all) != nil || all.Entries == nil ||
		all.Entries[name] != nil && json.Unmarshal(all.Entries[name], &items) != nil {
		return nil, errNoIndex
	}
	for _, item := range items {
		entries = append(entries, slices.Concat([]byte("["), item, []byte("]")))
	}
	return entries, nil
}

// cutEntries goes by the indentation of an index as Helm writes it, and so parses nothing. It is false of any other.
func cutEntries(index []byte, name string) (entries [][]byte, isBlock bool) {
	var inEntries, inChart bool
	chartIndent, itemIndent := 0, 0
	for line := range bytes.Lines(index) {
		text := bytes.TrimSpace(line)
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		isItem := bytes.HasPrefix(text, []byte("- ")) || string(text) == "-"
		switch {
		case len(text) == 0 || text[0] == '#' && !inChart:
		case indent == 0 && text[0] != '#':
			inEntries, inChart = string(text) == "entries:", false
		case !inEntries:
		case !isItem && text[0] != '#' && (chartIndent == 0 || indent == chartIndent):
			key, rest, _ := bytes.Cut(text, []byte(":"))
			chartIndent, isBlock = indent, true
			if inChart = string(bytes.Trim(key, `"'`)) == name; inChart && len(rest) > 0 {
				return nil, false
			}
		case !inChart:
		case isItem && (len(entries) == 0 || indent == itemIndent):
			entries, itemIndent = append(entries, bytes.Clone(line)), indent
		case len(entries) > 0:
			entries[len(entries)-1] = append(entries[len(entries)-1], line...)
		}
	}
	isAlias := func(entry []byte) bool { return bytes.Contains(entry, []byte(": *")) }
	return entries, isBlock && (!slices.ContainsFunc(entries, isAlias) || manifest.CheckSize(index) != nil)
}
