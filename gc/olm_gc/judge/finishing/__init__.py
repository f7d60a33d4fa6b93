"""What only a flag or an approval deletes of an uninstalled package: resources, operands, namespaces."""
