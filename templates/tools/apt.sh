#!/bin/sh
# Install the apt packages that /run/step/debs.txt lists. Each is taken from beside that list, else from the
# engine's cache, else from the base's archives or their snapshots; and each must have its locked hash.
# usage: apt.sh [--root=FOLDER] [SNAPSHOT_DAY]...
set -eu

root=
case ${1:-} in --root=*) root=${1#--root=}; shift ;; esac
days=$*
cache=$root/var/cache/envlock
work=$root/tmp/envlock-apt

# The engine writes build arguments into the image's history.
case ${APT_MIRROR:-} in *://*@*)
    echo "error: the build argument APT_MIRROR holds a login: put the line in the secret \`network\` instead"
    exit 1 ;;
esac

if [ -s "$root/run/secrets/network" ]; then
    while IFS= read -r line || [ -n "$line" ]; do
        case $line in *=*) export "$line" ;; esac
    done <"$root/run/secrets/network"
fi
trust=
[ ! -s "$root/run/secrets/ca" ] || trust="-o Acquire::https::CAInfo=$root/run/secrets/ca"

# Print where to look, in order: a mirror, the distro's archives, the others, and the distro's snapshots.
list_archives() {
    own=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed 's,/$,,' | sort -u)
    distro='^https?://[^/]+/(ubuntu-ports|ubuntu|debian)(-security)?$'
    [ -z "${APT_MIRROR:-}" ] || echo "${APT_MIRROR%/} ${APT_MIRROR%/}-security"
    echo "$own" | grep -E "$distro" || true
    echo "$own" | grep -Ev "$distro" || true
    # A distro keeps its snapshots in the domain of its archive.
    for day in $days; do
        echo "$own" | sed -nE \
            -e "s,^https?://[^/]*\\.(debian\\.[a-z]+)/(debian[a-z-]*)\$,http://snapshot.\\1/archive/\\2/$day,p" \
            -e "s,^https?://[^/]*\\.(ubuntu\\.[a-z]+)/ubuntu[a-z-]*\$,https://snapshot.\\1/ubuntu/$day,p"
    done
}

# usage: has_hash FILE SHA256
has_hash() {
    [ -f "$1" ] && echo "$2  $1" | sha256sum --status --check
}

# usage: download PATH SHA256 TARGET
silent_hosts=
download() {
    # Beside the target, so that the move is atomic for other builds that share the cache.
    scratch=$(mktemp -d "$cache/part.XXXXXX")
    for archive in ${archives:=$(list_archives)}; do
        host=$(echo "$archive" | cut -d/ -f3)
        case " $silent_hosts " in *" $host "*) continue ;; esac

        if LC_ALL=C /usr/lib/apt/apt-helper $trust -o APT::Sandbox::User=root \
            download-file "$archive/$1" "$scratch/deb" "SHA256:$2" >"$work/log" 2>&1 </dev/null; then
            mv "$scratch/deb" "$3"
            rm -rf "$scratch"
            return
        fi
        rm -f "$scratch"/*
        if grep -Eq 'Could not (connect|resolve)|Unable to connect|failure resolving' "$work/log"; then
            silent_hosts="$silent_hosts $host"
        fi
    done
    rm -rf "$scratch"
    echo "Failed to download $1: no archive has it with its locked hash"
    exit 1
}

mkdir -p "$work" "$cache"
while read -r sha256 name path; do
    file=$root/run/step/$name.deb
    if [ -f "$file" ]; then
        echo "$sha256  $file" | sha256sum --quiet --check
    else
        file=$cache/$sha256.deb
        has_hash "$file" "$sha256" || download "$path" "$sha256" "$file"
    fi
    ln -sf "$file" "$work/$name.deb"
done <"$root/run/step/debs.txt"

# The lock changes a package that the base holds only where the file asks for that very version.
touch "$work/started"
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    --allow-downgrades --allow-change-held-packages \
    -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null \
    -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io $(find "$work" -name '*.deb' | sort)

# What holds times would make two builds differ.
find "$root/usr" -name '*.pyc' -newer "$work/started" -delete
rm -rf "$work"
cd "$root/var"
rm -rf log/apt/* log/dpkg.log log/alternatives.log log/fontconfig.log \
    cache/apt/*.bin cache/debconf/*-old cache/ldconfig/aux-cache
