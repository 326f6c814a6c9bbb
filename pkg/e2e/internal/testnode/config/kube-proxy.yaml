apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /run/node/config/kubeconfig.yaml}
mode: nftables
clusterCIDR: 10.42.0.0/16
oomScoreAdj: 0
# Or kube-proxy would write kernel settings.
conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
