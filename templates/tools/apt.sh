#!/bin/sh
# Install the apt packages that /run/step/debs.txt lists. Each is taken from beside that list, else from the
# engine's cache, else from the base's archives or their snapshots; and each must have its locked hash.
# usage: apt.sh [SNAPSHOT_DAY]
set -eu

if [ -s /run/secrets/network ]; then
    while IFS= read -r line; do case $line in *=*) export "$line" ;; esac; done </run/secrets/network
fi
trust=
[ ! -s /run/secrets/ca ] || trust="-o Acquire::https::CAInfo=/run/secrets/ca"

archives() {
    own=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed 's,/$,,' | sort -u)
    [ -z "${APT_MIRROR:-}" ] || echo "${APT_MIRROR%/} ${APT_MIRROR%/}-security"
    echo "$own"
    # A distro keeps its snapshots in the domain of its archive.
    [ -z "${1:-}" ] || echo "$own" | sed -nE \
        -e "s,^https?://[^/]*\\.(debian\\.[a-z]+)/(debian[a-z-]*)\$,http://snapshot.\\1/archive/\\2/$1,p" \
        -e "s,^https?://[^/]*\\.(ubuntu\\.[a-z]+)/ubuntu[a-z-]*\$,https://snapshot.\\1/ubuntu/$1,p"
}

mkdir -p /tmp/debs /var/cache/envlock
while read -r sha256 name path; do
    file=/run/step/$name.deb
    [ -f "$file" ] || file=/var/cache/envlock/$sha256.deb
    if [ ! -f "$file" ]; then
        for root in ${roots:=$(archives "$@")}; do
            /usr/lib/apt/apt-helper $trust -o APT::Sandbox::User=root \
                download-file "$root/$path" /tmp/part.deb "SHA256:$sha256" >/tmp/apt.log 2>&1 </dev/null &&
                mv /tmp/part.deb "$file" && break
        done
        [ -f "$file" ] || { echo "Failed to download $path: no archive has it with its locked hash"; exit 1; }
    fi
    echo "$sha256  $file" | sha256sum --quiet --check
    ln -s "$file" "/tmp/debs/$name.deb"
done </run/step/debs.txt

touch /tmp/started
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends --allow-downgrades \
    -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null \
    -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io $(find /tmp/debs -name '*.deb' | sort)

# What holds times would make two builds differ.
find /usr -name '*.pyc' -newer /tmp/started -delete
rm -rf /tmp/started /tmp/debs /tmp/apt.log /tmp/part.deb* /var/log/apt/* /var/log/dpkg.log \
    /var/log/alternatives.log /var/log/fontconfig.log /var/cache/apt/*.bin /var/cache/debconf/*-old \
    /var/cache/ldconfig/aux-cache
