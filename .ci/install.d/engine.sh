#!/usr/bin/env bash
# The container engine, the registry, the tool that makes the stand-in base, and curl to reach a container.
set -euo pipefail
packages=(curl docker.io docker-registry mmdebstrap)
dpkg -s "${packages[@]}" >/dev/null 2>&1 && exit
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
