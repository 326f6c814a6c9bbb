---
apiVersion: example.com/v1
kind: Saved
metadata:
  labels:
    app: shop
  name: first
  namespace: default
spec:
  colour: red
  size: 3
---
apiVersion: example.com/v1
kind: Saved
metadata:
  name: second
  namespace: default
spec:
  colour: "two\nlines"
