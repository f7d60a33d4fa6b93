"""The command line. A file here that defines `command` is the command of that name.

`--help` imports every file, and the Kubernetes client loads slowly. So import whatever leads to
`olm_gc.kube` inside the function that needs it.
"""
