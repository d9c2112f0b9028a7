"""The values, errors and small tools that every layer uses. No fact about one Kubernetes kind is here."""
