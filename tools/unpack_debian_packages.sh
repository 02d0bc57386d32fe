#!/usr/bin/env bash
# usage: unpack_debian_packages.sh PREFIX LIST
# Unpacks the arm64 packages that the file LIST names in PREFIX. apt uses a temporary state
# directory, so this needs no root privileges and does not change the system's packages.
set -euo pipefail

prefix=$1
mapfile -t packages < <(grep -v '^#' "$2")
# The first release that has simdutf.
suite=forky

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
cd "$state"
mkdir -p lists/partial "$prefix"
touch status
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $suite main" \
  >sources.list
options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Acquire::Languages=none -o Acquire::Retries=3 -o Dir::Cache="$state" -o Dir::Etc::SourceParts=-
  -o Dir::Etc::SourceList="$state/sources.list" -o Dir::State="$state" -o Dir::State::status="$state/status")
apt-get "${options[@]}" --error-on=any update
apt-get "${options[@]}" download "${packages[@]}"
for archive in *.deb; do dpkg-deb --extract "$archive" "$prefix"; done
