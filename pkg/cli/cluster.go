package cli

import (
	"context"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
)

// connection is a command's one way to the cluster. It is made when it is first needed, so that bad input is told first.
type connection struct {
	clients    *kube.Clients
	gitVersion string
	helm       *helm.Reader
}

// connect returns the clients, and the server's git version, once the server has answered.
func (g *globalFlags) connect(ctx context.Context) (clients *kube.Clients, gitVersion string, err error) {
	if g.connection == nil {
		if clients, err = g.clients(); err == nil {
			gitVersion, err = clients.Contact(ctx)
		}
		if err != nil {
			return nil, "", err
		}
		g.connection = &connection{clients, gitVersion, helm.NewReader(clients)}
	}
	return g.connection.clients, g.connection.gitVersion, nil
}

func (g *globalFlags) helmReader(ctx context.Context) (*helm.Reader, error) {
	if _, _, err := g.connect(ctx); err != nil {
		return nil, err
	}
	return g.connection.helm, nil
}

func (g *globalFlags) cluster(ctx context.Context) (chart.Cluster, error) {
	clients, _, err := g.connect(ctx)
	if err != nil {
		return chart.Cluster{}, err
	}
	return source.ClusterOf(ctx, clients)
}
