"""The Kubernetes manifests that run an option of a plan."""
