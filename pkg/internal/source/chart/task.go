package chart

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	kjson "sigs.k8s.io/json"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/child"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// A template's error may quote much.
const maxError = 600

// request has the values as JSON, since gob takes no null.
type request struct {
	Files            Files
	Options          Options
	Values, Defaults []byte
}

var task = child.Task[request, Rendered]{Name: "chart", Do: renderInChild}

func init() { task.Serve() }

// Render is "helm template --include-crds". The templates can read neither the cluster nor the network.
func (files Files) Render(ctx context.Context, options Options) (*Rendered, error) {
	r := request{Files: files, Options: options}
	r.Options.Values, r.Options.Defaults = nil, nil
	r.Values, _ = json.Marshal(withPlainFloats(options.Values)) // they were decoded from YAML or JSON
	r.Defaults, _ = json.Marshal(withPlainFloats(options.Defaults))
	rendered, err := task.Run(ctx, r)
	switch {
	case child.IsLimit(err):
		return nil, fmt.Errorf("rendering was stopped: %w", err)
	case err != nil:
		return nil, errors.New(options.describe(err))
	case len(rendered.Files) == 0:
		return nil, noCRDs(rendered.Switches)
	}
	return &rendered, nil
}

// describe gives an error on one line, unless it might quote a secret.
func (o Options) describe(err error) string {
	if o.HasSecretValues {
		return ErrWithSecretValues.Error()
	}
	if _, name, isEndless := strings.Cut(err.Error(), "nested reference name: "); isEndless {
		name, _, _ = strings.Cut(name, ":")
		return fmt.Sprintf("the template %s includes itself without end", prose.Clip(name, maxError))
	}
	return prose.Clip(strings.Join(strings.Fields(err.Error()), " "), maxError)
}

// withPlainFloats gives each float an exponent, so that it does not come back from JSON as an integer. Templates can tell.
func withPlainFloats(value any) any {
	switch value := value.(type) {
	case float64:
		return json.Number(strconv.FormatFloat(value, 'e', -1, 64))
	case common.Values:
		return withPlainFloats(map[string]any(value))
	case map[string]any:
		if value == nil {
			return nil
		}
		converted := map[string]any{}
		for key, item := range value {
			converted[key] = withPlainFloats(item)
		}
		return converted
	case []any:
		converted := make([]any, len(value))
		for i, item := range value {
			converted[i] = withPlainFloats(item)
		}
		return converted
	}
	return value
}

func renderInChild(r request) (_ Rendered, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the chart is malformed: %v", cause)
		}
	}()
	options := r.Options
	err = errors.Join(kjson.UnmarshalCaseSensitivePreserveInts(r.Values, &options.Values),
		kjson.UnmarshalCaseSensitivePreserveInts(r.Defaults, &options.Defaults), r.Files.check(new(manifest.MaxBytes), 0))
	if err != nil {
		return Rendered{}, err
	}
	rendered, err := r.Files.render(options)
	if err != nil {
		return Rendered{}, err
	}
	err = rendered.settleWebhooks(options, func() (*Rendered, error) { return r.Files.render(options) })
	return *rendered, err
}
