"""Commands, prompts and tables. The Kubernetes client loads slowly, so commands import it late."""
