grace: 0s
exclude: [clusterrole/spared-*]
marks:
- name: operator-sdk
breaker-max-returns: 5
