#!/usr/bin/env bash
# Runs a command against a Docker engine that is as good as on another machine: behind a private sshd on
# loopback, in a mount namespace without this checkout, the home folder or /tmp. DOCKER_HOST leads there over
# SSH, and PITWALL_TEST_TLS_HOST over TLS, with the certificates in PITWALL_TEST_TLS_CERTS.
# Needs what with-docker.sh does, and openssh-server and openssl.
set -euo pipefail

fail() {
  echo "with-remote-docker.sh: $*" >&2
  exit 2
}

(($#)) || fail "usage: scripts/with-remote-docker.sh COMMAND..."
((EUID == 0)) || fail "only root can start a Docker engine"
for tool in sshd ssh openssl; do
  command -v $tool >/dev/null || fail "$tool is missing: apt-get install openssh-server openssl"
done

checkout=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pitwall-ci
folder=$(mktemp -d /var/tmp/pitwall-remote.XXXXXX)
host=

clean_up() {
  if [[ $host ]]; then
    # with-docker.sh stops its engine once sshd has ended.
    kill "$(cat "$folder/sshd.pid" 2>/dev/null || echo "$host")" 2>/dev/null || true
    wait "$host" || true
  fi
  rm -rf --one-file-system "$folder"
}
trap clean_up EXIT

free_port() {
  node -e 'const s = net.createServer().listen(0, "127.0.0.1", () => (console.log(`${s.address().port}`), s.close()))'
}

# certify NAME EXTENSION
certify() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj "/CN=$1" \
    -keyout "$1.key" -out "$1.pem" -addext "$2" "${@:3}" 2>/dev/null
}

make_certificates() (
  mkdir "$folder/tls" && cd "$folder/tls"
  certify ca keyUsage=keyCertSign
  certify server subjectAltName=IP:127.0.0.1 -CA ca.pem -CAkey ca.key
  certify cert extendedKeyUsage=clientAuth -CA ca.pem -CAkey ca.key
  mv cert.key key.pem
)

# ssh reads the config of the account, whatever HOME says, so an `ssh` on PATH gives it this one.
set_up_ssh() {
  for key in host user; do ssh-keygen -q -t ed25519 -N '' -f "$folder/$key"; done
  echo "build-host $(cat "$folder/host.pub")" >"$folder/known_hosts"
  cat >"$folder/sshd_config" <<END
ListenAddress 127.0.0.1:$ssh_port
HostKey $folder/host
PidFile $folder/sshd.pid
AuthorizedKeysFile $folder/user.pub
AuthenticationMethods publickey
StrictModes no
END
  cat >"$folder/ssh_config" <<END
Host build-host
  IdentityFile $folder/user
Host build-host build-host-by-agent
  HostName 127.0.0.1
  Port $ssh_port
  HostKeyAlias build-host
Host *
  IdentityFile none
  UserKnownHostsFile $folder/known_hosts
END
  mkdir "$folder/bin"
  printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(command -v ssh)" "$folder/ssh_config" >"$folder/bin/ssh"
  chmod +x "$folder/bin/ssh"
}

# Runs in the new namespaces.
be_the_host() {
  hostname build-host
  mount --bind "$cache" "$folder/cache/pitwall-ci"
  cd /
  for hidden in "$checkout" "$HOME" /run/containerd; do
    [[ ! -d $hidden ]] || mount -t tmpfs none "$hidden"
  done
  mount --bind "$folder/tmp" /tmp
  XDG_CACHE_HOME=$folder/cache exec "$folder/with-docker.sh" bash -c \
    'exec "$(command -v sshd)" -D -e -f "$1" -o "SetEnv=DOCKER_HOST=$DOCKER_HOST"' - "$folder/sshd_config"
}

ssh_port=$(free_port)
tls_port=$(free_port)
make_certificates
set_up_ssh
mkdir -p "$cache" "$folder/cache/pitwall-ci" /run/sshd
mkdir -m 1777 "$folder/tmp"
cp "$checkout/scripts/with-docker.sh" "$folder"

tls="--tlsverify --tlscacert $folder/tls/ca.pem --tlscert $folder/tls/server.pem --tlskey $folder/tls/server.key"
checkout=$checkout cache=$cache folder=$folder DOCKERD_FLAGS="-H tcp://127.0.0.1:$tls_port $tls" \
  unshare --mount --uts bash -euc "$(declare -f be_the_host); be_the_host" &>"$folder/log" &
host=$!

until [[ -s $folder/sshd.pid ]]; do
  kill -0 $host 2>/dev/null || fail "the host did not start: $(tail -n 20 "$folder/log")"
  sleep 0.2
done

unset SSH_AUTH_SOCK DOCKER_CONTEXT DOCKER_TLS DOCKER_TLS_VERIFY DOCKER_CERT_PATH
export PATH=$folder/bin:$PATH DOCKER_HOST=ssh://build-host PITWALL_TEST_DOCKER=required
export PITWALL_TEST_SSH_PORT=$ssh_port PITWALL_TEST_SSH_KEY=$folder/user
export PITWALL_TEST_TLS_HOST=tcp://127.0.0.1:$tls_port PITWALL_TEST_TLS_CERTS=$folder/tls
"$@"
