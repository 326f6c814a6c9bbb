package manifest

import (
	"bytes"
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"
)

const (
	// maxValues is for one document. The largest real CRDs have a tenth of it.
	maxValues = 500_000
	// Parsing takes about this much memory for each value, and for each byte of text.
	bytesPerValue, bytesPerByte = 350, 10
	// parsingBytes is what all parsers of the process may take together. A document that needs more is parsed alone.
	parsingBytes = 64 << 20
	// smallDocument is cheap to parse, so a mistake in one is told whatever its kind.
	smallDocument = 16 << 10
)

var (
	errTooManyValues = fmt.Errorf("the document is past the limit of %d lines and values; split it", maxValues)

	parsing = semaphore.NewWeighted(parsingBytes)
)

// valuesIn counts what can begin a value in YAML or JSON, and so errs on the high side.
func valuesIn(text []byte) (count int) {
	for _, sign := range []string{"\n", ",", "[", "{", "- - "} {
		count += bytes.Count(text, []byte(sign))
	}
	return count
}

// CheckSize refuses a document that would take too much memory to parse.
func CheckSize(text []byte) error {
	if valuesIn(text) > maxValues {
		return errTooManyValues
	}
	return nil
}

// whenThereIsMemory waits until a document can be parsed beside the others.
func whenThereIsMemory(text []byte, parse func()) {
	share := min(int64(valuesIn(text)*bytesPerValue+len(text)*bytesPerByte), parsingBytes)
	_ = parsing.Acquire(context.Background(), share) // only the context could fail it
	defer parsing.Release(share)
	parse()
}

// isOfOtherKind reports whether a document is large, and plainly one object that is no CRD and holds none.
func isOfOtherKind(text []byte) bool {
	if len(text) <= smallDocument {
		return false
	}
	var kinds [][]byte
	isFlow, hasBegun := false, false
	for line := range bytes.Lines(text) {
		if kind, found := bytes.CutPrefix(line, []byte("kind:")); found {
			kinds = append(kinds, bytes.ToLower(kind))
		}
		if start := bytes.TrimSpace(line); !hasBegun && len(start) > 0 && start[0] != '#' && !bytes.HasPrefix(line, []byte("---")) {
			isFlow, hasBegun = start[0] == '{', true
		}
	}
	namesCRD := bytes.Contains(text, []byte(crdKind)) || bytes.Contains(text, []byte("apiextensions.k8s.io"))
	if len(kinds) != 1 {
		return isFlow && !namesCRD
	}
	mayHoldCRD := bytes.Contains(kinds[0], []byte("list")) || bytes.Contains(kinds[0], []byte("custom")) ||
		bytes.Contains(text, []byte("\napiVersion: apiextensions")) || bytes.HasPrefix(text, []byte("apiVersion: apiextensions"))
	return !namesCRD || !mayHoldCRD && len(bytes.TrimSpace(kinds[0])) > 0
}
