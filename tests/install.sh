# Installs the programs that the tests and the benchmark start. Meant to be sourced from the root.
# What need not be a system package goes to target/tools, where it starts no service.

tools=${CARGO_TARGET_DIR:-$PWD/target}/tools
mkdir -p "$tools"
tools=$(cd "$tools" && pwd)
PATH=$tools/usr/bin:$tools/node_modules/.bin:$PATH:/usr/sbin:$tools/kubernetes/bin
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
}

# A disk with this machine's release of Debian and nothing but systemd, for QEMU to boot.
install_systemd_machine() {
    export SYSTEMD_MACHINE=$tools/machine
    need qemu-system-x86_64:qemu-system-x86 mmdebstrap:mmdebstrap mke2fs:e2fsprogs
    [[ -f $SYSTEMD_MACHINE/disk ]] && return
    local root=$SYSTEMD_MACHINE/root release sources
    release=$(source /etc/os-release && echo "$VERSION_CODENAME")
    sources=$(find /etc/apt -maxdepth 2 \( -name sources.list -o -name debian.sources \) -size +0)
    as_root rm -rf "$SYSTEMD_MACHINE"
    mkdir -p "$SYSTEMD_MACHINE"
    # Without procps there is no /bin/kill.
    as_root mmdebstrap --quiet --variant=essential \
        --include=systemd,systemd-sysv,udev,linux-image-cloud-amd64,curl,procps \
        "$release" "$root" $sources
    as_root install -m 644 "$root"/boot/vmlinuz-* "$SYSTEMD_MACHINE/kernel"
    as_root install -m 644 "$root"/boot/initrd.img-* "$SYSTEMD_MACHINE/initrd"
    as_root mke2fs -q -t ext4 -d "$root" "$SYSTEMD_MACHINE/disk.part" 1G
    as_root rm -rf "$root"
    mv "$SYSTEMD_MACHINE/disk.part" "$SYSTEMD_MACHINE/disk"
}

install_deployment_tools() {
    need haproxy:haproxy systemd-analyze:systemd npm:npm
    install_systemd_machine
    unpack promtool promtool prometheus
    unpack prometheus-pushgateway prometheus-pushgateway
    has pm2 || npm install --prefix "$tools" --no-audit --no-fund --loglevel error pm2@7
    has kube-apiserver && has kubectl && has etcd && return
    if ! has micromamba; then
        echo "Install kube-apiserver, kubectl and etcd, or micromamba to fetch them." >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$tools/kubernetes" --channel conda-forge \
        kubernetes-server kubernetes-client etcd
}
