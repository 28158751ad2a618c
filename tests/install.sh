# Installs the programs that the tests and the benchmark start. Meant to be sourced from the root.
# What need not be a system package goes to target/tools, where it starts no service.

tools=${CARGO_TARGET_DIR:-$PWD/target}/tools
mkdir -p "$tools"
tools=$(cd "$tools" && pwd)
PATH=$tools/usr/bin:$tools/usr/sbin:$tools/node_modules/.bin:$PATH:/usr/sbin:$tools/kubernetes/bin
# Debian and Ubuntu keep PostgreSQL's programs off the PATH.
find_postgres() { for bin in /usr/lib/postgresql/*/bin; do PATH=$PATH:$bin; done; }
find_postgres

has() { command -v "$1" >/dev/null; }

as_root() { if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi; }

refresh_apt() {
    if ! has apt-get; then
        echo "Install these, put their programs on the PATH, and run this again: $*" >&2
        exit 1
    fi
    [[ -n ${apt_is_fresh-} ]] || as_root apt-get update -qq
    apt_is_fresh=yes
}

# Takes PROGRAM:PACKAGE pairs, and installs the packages whose program is missing.
need() {
    local pair missing=()
    for pair; do has "${pair%%:*}" || missing+=("${pair#*:}"); done
    ((${#missing[@]})) || return 0
    refresh_apt "${missing[@]}"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
    find_postgres
}

# Unpacks PROGRAM from the first of the PACKAGES that this distribution has.
unpack() {
    local program=$1 package
    shift
    has "$program" && return
    refresh_apt "$program"
    for package; do
        (cd "$tools" && apt-get download -qq "$package" 2>/dev/null) || continue
        dpkg-deb --extract "$tools/$package"_*.deb "$tools"
        rm "$tools/$package"_*.deb
        return
    done
    echo "Found no package with $program. Install it, and run this again." >&2
    exit 1
}

install_servers() {
    need cc:build-essential git:git openssl:openssl prlimit:util-linux \
        initdb:postgresql redis-server:redis-server pgbouncer:pgbouncer
    unpack nats-server nats-server
}

# Installs this machine's release of Debian into FOLDER, with only the PACKAGES that a comma separates.
bootstrap() {
    need mmdebstrap:mmdebstrap
    local release sources
    release=$(source /etc/os-release && echo "$VERSION_CODENAME")
    sources=$(find /etc/apt -maxdepth 2 \( -name sources.list -o -name debian.sources \) -size +0)
    as_root rm -rf "$1"
    mkdir -p "$(dirname "$1")"
    as_root mmdebstrap --quiet --variant=essential --include="$2" "$release" "$1" $sources
}

# Writes a kernel, an initrd and a disk of SIZE with the PACKAGES into FOLDER, for QEMU to boot.
# Any PROGRAMS go to the disk's /usr/local/bin.
install_machine() {
    local folder=$1 size=$2 packages=$3 program
    shift 3
    need qemu-system-x86_64:qemu-system-x86 mke2fs:e2fsprogs
    [[ -f $folder/disk ]] && return
    local root=$folder/root
    bootstrap "$root" "linux-image-cloud-amd64,$packages"
    for program; do as_root install "$(command -v "$program")" "$root/usr/local/bin"; done
    as_root install -m 644 "$root"/boot/vmlinuz-* "$folder/kernel"
    as_root install -m 644 "$root"/boot/initrd.img-* "$folder/initrd"
    as_root mke2fs -q -F -t ext4 -d "$root" "$folder/disk.part" "$size"
    as_root rm -rf "$root"
    mv "$folder/disk.part" "$folder/disk"
}

install_systemd_machine() {
    export SYSTEMD_MACHINE=$tools/machine
    # Without procps there is no /bin/kill.
    install_machine "$SYSTEMD_MACHINE" 1G systemd,systemd-sysv,udev,curl,procps
}

# What stands in for the Dockerfile's base images, so that no registry is needed.
install_base_image() {
    export BASE_IMAGE=$tools/base-image.tar
    need buildah:buildah
    [[ -f $BASE_IMAGE ]] && return
    bootstrap "$tools/draft.tar" gcc,libc6-dev,ca-certificates
    mv -f "$tools/draft.tar" "$BASE_IMAGE"
}

# Takes a folder's name, a program that will be in it, and the packages of conda-forge to put there.
from_conda_forge() {
    local folder=$tools/$1 program=$2
    shift 2
    [[ -e $folder/$program ]] && return
    if ! has micromamba; then
        echo "Install micromamba, to fetch these: $*" >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$@"
}

install_deployment_tools() {
    need curl:curl haproxy:haproxy systemd-analyze:systemd npm:npm
    # No program has this name, so it stands for the module.
    /usr/bin/python3 -c 'import grpc' 2>/dev/null || need python3-grpcio:python3-grpcio
    install_systemd_machine
    install_base_image
    unpack promtool promtool prometheus
    unpack prometheus-pushgateway prometheus-pushgateway
    has pm2 || npm install --prefix "$tools" --no-audit --no-fund --loglevel error pm2@7
    export GRAPHILE_WORKER=$tools/graphile/node_modules
    [[ -d $GRAPHILE_WORKER/graphile-worker ]] ||
        npm install --prefix "$tools/graphile" --no-audit --no-fund --loglevel error graphile-worker@0.17
    from_conda_forge compose bin/docker-compose docker-compose
    export COMPOSE=$tools/compose/bin/docker-compose
    from_conda_forge collector bin/otel-tui otel-tui
    export OTEL_TUI=$tools/collector/bin/otel-tui
    install_kubernetes
}

install_kubernetes() {
    has kube-apiserver && has kubectl && has etcd && return
    from_conda_forge kubernetes bin/kube-apiserver kubernetes-server kubernetes-client etcd
}

# The control plane, and a machine to be its node.
install_cluster() {
    export NODE_MACHINE=$tools/node
    need socat:socat
    install_kubernetes
    local runtime=containerd,runc,containernetworking-plugins
    local system=mount,kmod,iproute2,iptables,conntrack
    install_machine "$NODE_MACHINE" 4G "$runtime,$system" kubelet kube-proxy
}
