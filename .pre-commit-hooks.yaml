- id: envlock-check
  name: envlock solve --check
  description: Fail if a lock file is stale or edited, or its lock breaks a rule.
  language: python
  entry: envlock solve --check
  files: \.lock\.toml$
