apiVersion: v1
kind: Config
current-context: node
contexts:
  - {name: node, context: {cluster: node, user: admin}}
users:
  - {name: admin, user: {client-certificate: /run/node/admin.crt, client-key: /run/node/admin.key}}
clusters:
  - {name: node, cluster: {server: "https://127.0.0.1:6443", certificate-authority: /run/node/ca.crt}}
