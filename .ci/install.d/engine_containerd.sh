#!/usr/bin/env bash
# A current Docker with buildx, for the tests on containerd's image store. It is unpacked from Debian sid
# into the tools folder, so the system's own Docker and apt's lists stay as they are.
# It runs on the system's runc, which engine.sh installs: sid's needs a newer glibc.
set -euo pipefail
folder=${ENVLOCK_TOOLS:-$HOME/.cache/envlock-tools}/docker-containerd
[ -e "$folder/installed" ] && exit

debian_archive() { apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p; }
[ -n "$(debian_archive)" ] || apt-get update -qq

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/debs" "$folder"

# An apt that knows only sid, believes that nothing is installed, and runs none of the system's hooks.
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
echo "deb [signed-by=$keyring] $(debian_archive) sid main" >"$work/sid.list"
cat >"$work/apt.conf" <<CONF
#clear APT::Update;
APT::Sandbox::User "$(id -un)";
Dir::Cache "$work";
Dir::Etc::SourceList "$work/sid.list";
Dir::Etc::SourceParts "/dev/null";
Dir::State::Lists "$work/lists";
Dir::State::status "/dev/null";
CONF

cd "$work/debs"
apt-get -qq -c "$work/apt.conf" update --error-on=any
apt-get -qq -c "$work/apt.conf" download containerd docker.io docker-buildx docker-cli
for package in *.deb; do
  dpkg-deb --extract "$package" "$folder"
done

"$folder/usr/sbin/dockerd" --version
touch "$folder/installed"
