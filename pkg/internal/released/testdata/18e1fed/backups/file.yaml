# Backup 12d48e61e61c of widgets.example.com
---
apiVersion: example.com/v1
kind: Widget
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
kind: Widget
metadata:
  name: second
  namespace: default
spec:
  colour: "two\nlines"
# End of backup 12d48e61e61c
# Backup 7305087afbdf of gadgets.example.com
---
apiVersion: example.com/v1
kind: Gadget
metadata:
  name: only
  namespace: default
spec:
  colour: "no"
status:
  phase: Ready
# End of backup 7305087afbdf
