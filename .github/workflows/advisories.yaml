# Apart from CI, since a new advisory can fail it when nothing here has changed.
name: Advisories

on:
  pull_request:
    paths: [Cargo.lock, deny.toml]
  schedule:
    - cron: "17 5 * * *"
  workflow_call:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: deny
          create-args: cargo-deny=0.19.0
      - run: micromamba run --name deny cargo deny --locked check advisories
