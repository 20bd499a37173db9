#!/usr/bin/env bash
# Runs a command with the oldest git that pitwall supports first on PATH. Needs micromamba, to get it from conda-forge.
set -euo pipefail

version=2.34.1
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/pitwall-ci/git-$version
[[ -x $prefix/bin/git ]] ||
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "git=$version"
PATH=$prefix/bin:$PATH exec "$@"
