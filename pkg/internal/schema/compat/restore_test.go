package compat_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestKeptWebhookComesBackWhereVersionsDiffer(t *testing.T) {
	for field, comesBack := range map[string]bool{"a": false, "b": true} {
		source := fixture.Stored(
			fixture.New(widgets, fixture.Version("v1", "a: {type: string}"), fixture.Version("v2", field+": {type: string}")),
		)
		kept := source.DeepCopy()
		kept.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter, Webhook: &apiextv1.WebhookConversion{
			ClientConfig: &apiextv1.WebhookClientConfig{URL: new("https://webhook.invalid")},
		}}
		restored, _ := compat.Options{}.Restore(compat.Beyond(kept, source), source)
		assert.Equal(t, comesBack, compat.HasWebhook(restored), "v2 has the field %s", field)
	}
}
