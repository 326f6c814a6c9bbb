package main

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// webhook times another writer's updates of the largest CRD, with and without protect: Schema.
func (b *bench) webhook() {
	if len(b.folders) == 0 {
		fmt.Println("  skipped: set CRDS to folders of CRDs, or CRD_MANAGER_TEST_CRDS")
		return
	}
	crd := b.largestCRD()
	fmt.Printf("  %s, %d kB\n", crd.Name, crd.Spec.Size()/1000)
	ca := must(testcluster.WriteCertificate(b.Dir, time.Now().Add(time.Hour)))
	manager := b.manager("--no-default-policy", "--webhook-listen=127.0.0.1:0", "--webhook-cert-dir", b.Dir)
	b.awaitOutput(manager, "Serving policies")
	// Under CreateOnly no repair competes for the cores.
	must(b.Policies.Create(b.ctx, &v1alpha1.CRDPolicy{ObjectMeta: metav1.ObjectMeta{Name: "large"}, Spec: v1alpha1.CRDPolicySpec{
		Sources: []v1alpha1.Source{
			{Directory: b.folder(crd)},
		},
		Rules: []v1alpha1.Rule{{Name: "*", Mode: v1alpha1.ModeCreateOnly, Protect: v1alpha1.ProtectSchema}},
	}}, metav1.CreateOptions{}))

	added := 0
	update := func(took *samples, edit func(properties map[string]compat.Schema)) {
		live := must(b.CRDs.Get(b.ctx, crd.Name, metav1.GetOptions{}))
		edit(compat.RootSchema(&live.Spec, compat.StorageVersion(&live.Spec)).Properties["spec"].Properties)
		b.pause(3 * time.Second) // the server publishes the last schema
		took.time(func() { must(b.CRDs.Update(b.ctx, live, metav1.UpdateOptions{FieldManager: "other"})) })
	}
	add := func(properties map[string]compat.Schema) {
		added++
		properties[fmt.Sprint("added", added)] = compat.Schema{Type: "string"}
	}
	remove := func(properties map[string]compat.Schema) { delete(properties, fmt.Sprint("added", added)) }
	awaitState := func(state v1alpha1.SchemaProtection) {
		b.awaitPolicy("large", func(status v1alpha1.CRDPolicyStatus) bool { return status.ByName()[crd.Name].SchemaProtection == state })
	}
	var bareAdding, bareRemoving, leastAdding, leastRemoving, adding, removing samples
	for range b.rounds {
		check(b.RemoveWebhooks(b.ctx))
		awaitState(v1alpha1.SchemaInactive)
		update(&bareAdding, add)
		update(&bareRemoving, remove)
		b.withCannedWebhook("", func() { update(&leastAdding, add) })
		putBack := fmt.Sprintf(
			`[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/added%d", "value": {"type": "string"}}]`,
			added,
		)
		b.withCannedWebhook(putBack, func() { update(&leastRemoving, remove) })
		check(b.SetWebhook(b.ctx, manager.WebhookAddress(), ca, 10))
		awaitState(v1alpha1.SchemaEnforced)
		update(&adding, add)
		update(&removing, remove)
	}
	bareRemoving.print("an update that removes a field")
	leastRemoving.print("the same, through a webhook with a canned answer")
	removing.print("the same, through ours")
	atMost("removing: what the webhook adds, over the update", removing.over(bareRemoving)-1, 0.25)
	bareAdding.print("an update that adds a field")
	leastAdding.print("the same, through a webhook with a canned answer")
	adding.print("the same, through ours")
	atMost("adding: what the webhook adds, over the update", adding.over(bareAdding)-1, 0.25)
	fmt.Printf("  the manager's peak: %.0f MiB\n", peakMiB(manager))
}

// withCannedWebhook answers with a patch that is known beforehand, and decodes nothing. No webhook
// can do less, so this shows the API server's own share.
func (b *bench) withCannedWebhook(patch string, work func()) {
	firstUID := regexp.MustCompile(`"uid":"([^"]+)"`)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		response := &admissionv1.AdmissionResponse{UID: types.UID(firstUID.FindSubmatch(must(io.ReadAll(request.Body)))[1]), Allowed: true}
		if patch != "" {
			response.PatchType, response.Patch = new(admissionv1.PatchTypeJSONPatch), []byte(patch)
		}
		w.Header().Set("Content-Type", "application/json")
		check(
			json.NewEncoder(w).Encode(
				admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Response: response},
			),
		)
	}))
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	check(b.SetWebhook(b.ctx, server.Listener.Addr().String(), ca, 10))
	work()
}
