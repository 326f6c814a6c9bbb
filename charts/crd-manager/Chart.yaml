apiVersion: v2
name: crd-manager
description: Keeps CustomResourceDefinitions present, current and safe, and tells operators when they may start.
type: application
version: 0.3.0
appVersion: v0.3.0
icon: file://assets/logos/crd-manager.svg
keywords: [crd, operator, k3s, rke2]
annotations:
  catalog.cattle.io/display-name: CRD Manager
  catalog.cattle.io/namespace: cattle-crd-manager-system
  catalog.cattle.io/release-name: crd-manager
  catalog.cattle.io/os: linux
  catalog.cattle.io/permits-os: linux,windows
  catalog.cattle.io/kube-version: ">= 1.29.0-0"
  catalog.cattle.io/rancher-version: ">= 2.9.0-0"
  catalog.cattle.io/provides-gvr: crdmanager.cattle.io.crdpolicy/v1alpha1
  # The named templates find this chart among a parent's subcharts by this, under any alias.
  crdmanager.cattle.io/chart: "true"
