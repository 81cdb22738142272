#!/usr/bin/env bash
# Installs the checkout's last commit as a user would, packs that binary as the release archive,
# and runs `flotilla demo` from each, outside the checkout. It takes one release build.
#
# usage: check.sh [DIR [TARGET]]    DIR keeps the archive; TARGET is a Rust target that runs here
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
dir=$(realpath -m "${1:-$work/dist}")
target=${2:-$(rustc --print host-tuple)}
cd "$work"

cargo install --locked --git "file://$root" --rev "$(git -C "$root" rev-parse HEAD)" \
    --target "$target" --root installed flotilla
installed/bin/flotilla demo

SOURCE_DATE_EPOCH=$(git -C "$root" log -1 --format=%ct)
export SOURCE_DATE_EPOCH
archive=$("$root/packaging/archive.sh" installed/bin/flotilla "$target" "$dir")
rm -r installed
(cd "$dir" && sha256sum --check "$archive.sha256")
tar -xzf "$archive"
"$(basename "$archive" .tar.gz)/flotilla" demo
