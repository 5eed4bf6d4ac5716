apiVersion: v2
name: manifests
description: Applies the manifests that it is given
version: 1.0.0
