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
    need cc:build-essential git:git openssl:openssl \
        initdb:postgresql redis-server:redis-server pgbouncer:pgbouncer
}

install_deployment_tools() {
    need haproxy:haproxy systemd-analyze:systemd npm:npm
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
