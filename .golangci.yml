version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, revive, unconvert]
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-return
        - name: receiver-naming
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: cmd/libtensorflow/ # the names are C's
        text: "^var-naming: don't use underscores"
      - linters: [unconvert] # a conversion keeps a product from fusing with a sum, which it misses in generic code
        source: "// .*(not fused|from fusing)"
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
