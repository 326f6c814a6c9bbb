package node

import (
	"net/http"
	"strings"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

// managerAccount is the user of the release "crd-manager" in this namespace.
func (w *nodeWorld) managerAccount() string {
	return "system:serviceaccount:" + w.Name + ":crd-manager"
}

// assertManagerMayNot takes requests as "kubectl auth can-i" does.
func (w *nodeWorld) assertManagerMayNot(requests ...string) {
	w.T.Helper()
	for _, request := range requests {
		args := append([]string{"auth", "can-i", "--namespace", w.Name, "--as", w.managerAccount()}, strings.Fields(request)...)
		assert.Equal(w.T, "no\n", w.RunKubectl("", args...).Stdout, request)
	}
}

// assertManagerLackedNoRight reads the audit log.
func (w *nodeWorld) assertManagerLackedNoRight() {
	w.T.Helper()
	isForbidden := func(r testcluster.Request) bool { return r.Code == http.StatusForbidden }
	assert.Empty(w.T, w.RequestsOf(w.managerAccount(), isForbidden))
}
