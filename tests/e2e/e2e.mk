.PHONY: e2e

e2e: $(READY)  ## Install, uninstall and restore PACKAGE=... on the throw-away cluster CONTEXT=...
	$(BIN)/python -m tests.e2e '$(PACKAGE)' --context '$(CONTEXT)' $(ARGS)
