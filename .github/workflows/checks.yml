name: checks
on: [push, pull_request]
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the API's records are checked against their history
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: .ci/run
