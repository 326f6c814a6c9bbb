package audit

import (
	"crypto/x509"
	"fmt"
	"slices"

	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// conversion is an error only where a conversion was seen to fail. With no objects, or one version,
// none can be tried.
func (s subject) conversion() []Result {
	if reason, _ := plan.WhyNotServed(s.CRD); !compat.HasWebhook(&s.Spec) || s.webhookWorks || reason != "" {
		return nil
	}
	message := "Objects cannot be converted: " + s.webhookFailure + "."
	if s.webhookFailure == "" {
		flaw := s.flawOfWebhook()
		if flaw == "" {
			return nil
		}
		message = "The conversion webhook will fail when it is needed: " + flaw + "."
	}
	command, advice := s.toFixWebhook()
	results := s.result(ConversionUnavailable, errorIf(s.webhookFailure != ""), command, nil, "%s %s", message, advice)
	if config := compat.ClientConfig(&s.Spec); config != nil && config.Service != nil {
		results[0].Cause = "Service " + config.Service.Namespace + "/" + config.Service.Name
	} else if config != nil {
		results[0].Cause = ptr.Deref(config.URL, "")
	}
	return results
}

func (s subject) flawOfWebhook() string {
	config := compat.ClientConfig(&s.Spec)
	if config == nil {
		return "it has no address"
	}
	certificates, err := cert.ParseCertsPEM(config.CABundle)
	switch {
	case s.serviceMissing:
		return fmt.Sprintf("its Service %s/%s does not exist", config.Service.Namespace, config.Service.Name)
	case len(config.CABundle) == 0 && config.Service == nil:
		return "" // a URL may have a public certificate
	case err != nil:
		return "it has no valid caBundle"
	case !slices.ContainsFunc(certificates, func(c *x509.Certificate) bool { return s.around.now.Before(c.NotAfter) }):
		return "its CA has expired"
	}
	return ""
}

// toFixWebhook turns the webhook off only where no stored object, and no served version, depends on it.
func (s subject) toFixWebhook() (command, advice string) {
	storage := compat.StorageVersion(&s.Spec)
	var differing []string
	putBack := marks.ReadRecovery(s.CRD).Added
	for _, version := range s.Spec.Versions {
		if slices.Contains(putBack, version.Name) {
			continue
		}
		ours, theirs := compat.RootSchema(&s.Spec, storage), compat.RootSchema(&s.Spec, version.Name)
		if slices.ContainsFunc(
			slices.Concat(compat.CompareSchemas(ours, theirs), compat.CompareSchemas(theirs, ours)),
			func(f compat.Finding) bool { return f.Kind.Prunes() },
		) {
			differing = append(differing, version.Name)
		}
	}
	const unless = "Bring its operator back, or correct its address or CA. If it is gone for good, the command turns it off"
	operations, isEmpty := []operation{noConversion}, s.count == 0 && s.unread == "" && s.listFailure.Reason == ""
	switch served := compat.ServedVersions(&s.Spec); {
	case len(differing) == 0 && len(putBack) > 0:
		return s.jsonPatch(operations...) + " && " + s.migrate("--recover"),
			fmt.Sprintf("%s. Stop the kind's clients first: their writes would drop whatever only %s has, which migrate will name.",
				unless, prose.Few(putBack))
	case len(differing) == 0:
		return s.jsonPatch(operations...), unless + ": all versions have the same fields."
	case (s.needNoWebhook || isEmpty) && slices.Contains(served, storage):
		differing = slices.DeleteFunc(differing, func(version string) bool { return !slices.Contains(served, version) })
		for _, version := range differing {
			operations = append(operations, s.setServed(version, false)...)
		}
		if len(differing) == 0 {
			return s.jsonPatch(operations...), unless + ": no object is stored at another version."
		}
		return s.jsonPatch(
			operations...) + " && " + s.migrate(
			"--recover",
		), fmt.Sprintf("%s, and stops serving %s, which would then lose values.", unless, prose.Few(differing))
	}
	command = fmt.Sprintf("kubectl get crd %s -o jsonpath='{.spec.conversion.webhook.clientConfig.url}'", s.Name)
	if service := compat.ClientConfig(&s.Spec).Service; service != nil {
		command = fmt.Sprintf("kubectl describe service -n %s %s", service.Namespace, service.Name)
	}
	return command, "Objects may be stored in a form that only it can convert, so do not turn it off. Bring it back at this " +
		"address, and then run migrate."
}
