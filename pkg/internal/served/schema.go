package served

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/kube-openapi/pkg/util"

	"github.com/crd-manager/crd-manager/pkg/internal/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/fieldpath"
)

// The time that Kubernetes itself allows for a CRD to reach every API server.
const propagationLimit = 5 * time.Second

type openAPI struct {
	Components struct {
		Schemas map[string]json.RawMessage `json:"schemas"`
	} `json:"components"`
}

// AwaitSchema returns once the API server has taken up a changed spec. It stores an update a moment
// before it stops pruning by the old schema, and discovery does not show that; its OpenAPI document
// does. Where that cannot be had, time has to do.
func (c *Client) AwaitSchema(ctx context.Context, spec *compat.Spec) error {
	limited, cancel := context.WithTimeout(ctx, propagationLimit)
	defer cancel()
	backoff := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Steps: 6}
	for _, version := range compat.ServedVersions(spec) {
		_ = backoff.DelayFunc().Until(limited, true, true, func(ctx context.Context) (bool, error) {
			return spec.PreserveUnknownFields || c.publishes(ctx, spec, version), nil
		})
	}
	return ctx.Err()
}

func (c *Client) publishes(ctx context.Context, spec *compat.Spec, version string) bool {
	document, err := get[openAPI](ctx, c, "/openapi/v3/apis/"+spec.Group+"/"+version)
	name := util.ToRESTFriendlyName(spec.Group + "/" + version + "/" + spec.Names.Kind)
	var published compat.Schema
	return err == nil && json.Unmarshal(document.Components.Schemas[name], &published) == nil &&
		len(fieldpath.Lacking(&published, compat.RootSchema(spec, version))) == 0
}
