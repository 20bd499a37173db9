#!/usr/bin/env bash
# Runs a command against a private Docker engine, on a machine that has neither an engine nor an image
# registry. Needs root, docker.io and mmdebstrap, and leaves the machine's network settings alone.
# DOCKERD_FLAGS holds more flags for the engine. A script that sources this one keeps the engine until it exits.
set -euo pipefail

fail() {
  echo "with-docker.sh: $*" >&2
  exit 2
}

(($#)) || fail "usage: scripts/with-docker.sh COMMAND..."
((EUID == 0)) || fail "only root can start a Docker engine"
for tool in dockerd docker mmdebstrap; do
  command -v $tool >/dev/null || fail "$tool is missing: apt-get install docker.io mmdebstrap"
done

suite=bookworm
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pitwall-ci
base=$cache/debian-$suite.tar
folder=$(mktemp -d /tmp/pitwall-docker.XXXXXX)
engine=

clean_up() {
  if [[ $engine ]]; then
    kill "$engine" 2>/dev/null || true
    wait "$engine" || true
  fi
  # dockerd leaves its network namespace mounted.
  findmnt -rno TARGET | { grep "^$folder/" || true; } | sort -r | xargs -r umount
  rm -rf --one-file-system "$folder"
}
trap clean_up EXIT

# The mirror that apt uses for the suite here. With none, mmdebstrap takes Debian's own.
find_mirror() {
  apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $suite" "Component: main" | sed -n 1p
}

make_base() {
  local mirror options=()
  mirror=$(find_mirror)
  while read -r setting; do options+=("--aptopt=$setting"); done < <(apt-config dump | grep -Ei '^Acquire::https?::Proxy ')
  echo "with-docker.sh: making a Debian base image, kept in $cache" >&2
  mkdir -p "$cache"
  mmdebstrap --quiet --variant=minbase --include=ca-certificates "${options[@]}" \
    $suite "$folder/base.tar" ${mirror:+"deb $mirror $suite main"}
  mv "$folder/base.tar" "$base.$$"
  mv "$base.$$" "$base"
}

unset DOCKER_CONTEXT DOCKER_TLS_VERIFY DOCKER_CERT_PATH
export DOCKER_HOST=unix://$folder/docker.sock PITWALL_TEST_DOCKER=required
dockerd -H "$DOCKER_HOST" --data-root "$folder/data" --exec-root "$folder/exec" --pidfile "$folder/pid" \
  --bridge=none --iptables=false --ip6tables=false --ip-masq=false --ip-forward=false ${DOCKERD_FLAGS-} &>"$folder/log" &
engine=$!

[[ -f $base ]] || make_base

deadline=$((SECONDS + 120))
until docker info &>/dev/null; do
  kill -0 $engine 2>/dev/null && ((SECONDS < deadline)) || fail "dockerd did not start: $(tail -n 20 "$folder/log")"
  sleep 0.2
done
docker import -c 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
  "$base" debian:$suite-slim >/dev/null

"$@"
