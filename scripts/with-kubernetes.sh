#!/usr/bin/env bash
# Runs a command against a private one-node Kubernetes cluster, as a user who has only the Role in manifests/,
# in a namespace that enforces the `restricted` level. Needs root, and Docker for the first run's image.
#
# The cluster and the command share network, mount and process namespaces of their own, so neither reaches
# another machine and nothing outlives the command. Pods have addresses, but no NetworkPolicy is enforced.
#
# The command gets KUBECONFIG, PITWALL_IMAGE, and PITWALL_TEST_CLUSTER: a folder with `admin` (a kubeconfig)
# and `kube-apiserver.pid`. An API server that ends is started again, once that folder has no file `hold`.
set -euo pipefail

fail() {
  echo "with-kubernetes.sh: $*" >&2
  exit 2
}

project=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pitwall-ci
version=1.34
image=localhost/pitwall-sandbox:test
archive=$cache/sandbox-$(sha256sum <"$project/sandbox-images/base/Dockerfile" | cut -c1-12).tar
# The API service's own address. With the server listening there, no kube-proxy is needed.
api=10.96.0.1
node=10.95.0.1
volumes=400
export PATH=$PATH:$cache/kubernetes-$version/bin

install_tools() {
  if ! type containerd runc jq ip openssl /usr/lib/cni/ptp &>/dev/null; then
    apt-get update || true
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      containerd containernetworking-plugins iproute2 jq openssl
  fi
  type etcd kubectl kubelet kube-{apiserver,controller-manager,scheduler} &>/dev/null && return
  command -v micromamba >/dev/null || fail "Kubernetes is missing, and so is micromamba, which installs it"
  micromamba create --yes --quiet --prefix "$cache/kubernetes-$version" --override-channels --channel conda-forge \
    "kubernetes-server=$version" "kubernetes-client=$version" etcd
}

# With a command that only waits, the sandbox image also serves as the pods' pause image.
make_image() {
  docker info &>/dev/null || fail "the image is built with Docker: put scripts/with-docker.sh before this script"
  echo "with-kubernetes.sh: building the sandbox image, kept in $cache" >&2
  mkdir -p "$cache"
  { cat "$project/sandbox-images/base/Dockerfile" && echo 'CMD ["sleep", "infinity"]'; } |
    docker build --quiet --network host --tag $image - >/dev/null
  docker save --output "$archive.$$" $image
  mv "$archive.$$" "$archive"
}

isolate() {
  mount --make-rshared /
  for place in /run /var/lib /var/log; do mount -t tmpfs tmpfs $place; done
  # The kubelet insists on its own values for these, which are the whole machine's.
  for setting in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}}; do
    copy=$(mktemp -p /run)
    cat $setting >"$copy"
    mount --bind "$copy" $setting
  done
  ip link set lo up
  for address in $api $node; do ip address add $address/32 dev lo; done
}

add_user() {
  local name=$1 groups=$2 token
  token=$(openssl rand -hex 16)
  echo "$token,$name,$name,$groups" >>tokens.csv
  cat >"$name" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{ name: test, context: { cluster: test, user: $name, namespace: agents } }]
clusters: [{ name: test, cluster: { server: "https://$node", certificate-authority: "$PWD/api.crt" } }]
users: [{ name: $name, user: { token: "$token" } }]
END
}

configure() {
  openssl req -x509 -newkey rsa:2048 -nodes -keyout api.key -out api.crt \
    -subj /CN=pitwall-test -addext "subjectAltName=IP:$node,IP:$api,IP:127.0.0.1" 2>/dev/null
  add_user admin system:masters
  add_user developer developers
  mkdir cni
  cat >cni/pods.conflist <<END
{ "cniVersion": "1.0.0", "name": "pods", "plugins": [
  { "type": "ptp", "ipam": { "type": "host-local", "subnet": "10.97.0.0/16", "routes": [{ "dst": "$api/32" }] } }
] }
END
  cat >containerd.toml <<END
version = 2
root = "$PWD/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$image"
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni" }
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: { memory.available: 1Mi }
failSwapOn: false
# Without cgroupsPerQOS, the kubelet now and then panics in the code that resizes pods.
featureGates: { InPlacePodVerticalScaling: false }
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
resolvConf: ""
singleProcessOOMKill: true
volumePluginDir: $PWD/plugins
END
}

launch() {
  "$@" &>>"$1.log" &
  echo $! >"$1.pid"
}

patiently() {
  local deadline=$((SECONDS + 300))
  until "$@" &>last-try.log; do
    ((SECONDS < deadline)) || fail "\`$*\` never succeeded: $(tail -n 5 ./*.log)"
    sleep 1
  done
}

keep_api_server() {
  while :; do
    launch kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address $node \
      --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv --authorization-mode RBAC \
      --service-account-issuer pitwall-test --service-account-key-file api.key --service-account-signing-key-file api.key \
      --service-cluster-ip-range ${api%.1}.0/24 --kubelet-preferred-address-types InternalIP \
      --disable-admission-plugins TaintNodesByCondition
    wait $! 2>/dev/null || :
    while sleep 0.2 && [[ -e hold ]]; do :; done
  done
}

# Folders of the node stand in for a provisioner. Each serves one claim, once.
storage() {
  mkdir -p $(seq -f volumes/%g $volumes)
  jq -n --arg folder "$PWD/volumes" --argjson count $volumes '
    { apiVersion: "storage.k8s.io/v1", kind: "StorageClass", provisioner: "kubernetes.io/no-provisioner",
      metadata: { name: "folders", annotations: { "storageclass.kubernetes.io/is-default-class": "true" } } },
    (range(1; $count + 1) | { apiVersion: "v1", kind: "PersistentVolume", metadata: { name: "folder-\(.)" }, spec: {
      storageClassName: "folders", capacity: { storage: "100Gi" }, accessModes: ["ReadWriteOnce", "ReadWriteMany"],
      local: { path: "\($folder)/\(.)" },
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [{ key: "kubernetes.io/os", operator: "Exists" }] }] } }
    } })'
}

start_cluster() {
  local -x KUBECONFIG=$PWD/admin KUBECACHEDIR=$PWD/kubectl
  launch containerd --config containerd.toml
  launch etcd --data-dir /run/etcd
  keep_api_server &
  patiently ctr --namespace k8s.io images import "$archive"
  patiently kubectl get --raw /readyz
  launch kubelet --kubeconfig admin --config kubelet.yaml --root-dir "$PWD/kubelet" --cert-dir "$PWD/kubelet-certificates" \
    --hostname-override node --node-ip $node
  launch kube-scheduler --kubeconfig admin --secure-port 0 --leader-elect=false
  launch kube-controller-manager --kubeconfig admin --secure-port 0 --leader-elect=false --kube-api-qps 200 \
    --controllers persistentvolume-binder,pvc-protection,resourcequota,serviceaccount
  {
    storage | kubectl create --validate=false --filename -
    kubectl create namespace agents
    kubectl label namespace agents pod-security.kubernetes.io/enforce=restricted
    kubectl apply --filename "$project/manifests"
    kubectl create rolebinding pitwall --role pitwall --user developer
  } >/dev/null
  patiently kubectl wait --for condition=Ready node/node
  patiently kubectl get serviceaccount default
}

if [[ ${1-} == --isolated ]]; then
  folder=$2
  shift 2
  isolate
  (cd "$folder" && configure && start_cluster)
  KUBECONFIG=$folder/developer PITWALL_IMAGE=$image PITWALL_TEST_CLUSTER=$folder "$@"
  exit
fi

(($#)) || fail "usage: scripts/with-kubernetes.sh COMMAND..."
((EUID == 0)) || fail "only root can start a cluster"
install_tools
[[ -f $archive ]] || make_image
folder=$(mktemp -d /tmp/pitwall-kubernetes.XXXXXX)
trap 'rm -rf --one-file-system "$folder"' EXIT
unshare --net --mount --pid --fork --kill-child --mount-proc "$0" --isolated "$folder" "$@"
