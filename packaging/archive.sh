#!/usr/bin/env bash
# Packs a built binary as DIR/flotilla-VERSION-TARGET.tar.gz, with its checksum beside it, and
# prints the archive's path.
set -euo pipefail

if [ $# -ne 3 ]; then
    echo "usage: $0 BINARY TARGET DIR" >&2
    exit 2
fi
binary=$(realpath "$1") target=$2 dir=$3
root=$(realpath "$(dirname "$0")/..")
version=$("$binary" --version)
name=flotilla-${version#flotilla }-$target

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
install -D -m 755 "$binary" "$stage/$name/flotilla"
install -m 644 "$root/LICENSE" "$root/README.md" "$stage/$name"
ln -s flotilla "$stage/$name/kubectl-flotilla"

mkdir -p "$dir"
cd "$dir"
# Nothing of the machine or the moment goes in, so the same binary gives the same checksum.
tar -c -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
    --mtime="@${SOURCE_DATE_EPOCH:-0}" "$name" | gzip -n >"$name.tar.gz"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
