name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container:
      image: python:3.11-bookworm # the emulators, and Arm's Python, come from Debian
      options: --security-opt seccomp=unconfined # the sanitizers turn off address randomisation
    steps:
      - uses: actions/checkout@v7
      - run: git config --global --add safe.directory "$PWD"
      - uses: mamba-org/setup-micromamba@v2 # which installs Windows' Python
      - run: .ci/run
