#!/usr/bin/env bash
# Commits, merges, packs, clones and searches a repository of Python's library.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_{AUTHOR,COMMITTER}_NAME=Test GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.invalid
export GIT_{AUTHOR,COMMITTER}_DATE='2020-01-01T00:00:00Z'
require_binding git git --version
git() { preloaded command git "$@"; }

git init --quiet --initial-branch main first
cd first || exit
cp /usr/lib/python3.11/*.py .
git add . && git commit --quiet -m Start
git branch side
for step in $(seq "$(sized 3 60)"); do
    sed -i "$((step * 7))s/\$/ # $step/" ./[a-m]*.py
    git commit --quiet -am "Step $step"
done
git switch --quiet side
for file in [a-m]*.py; do mv "$file" "old_$file"; done
git add . && git commit --quiet -m Rename
git merge --quiet --no-edit main >&2
git -c pack.threads=4 gc --quiet --aggressive

git clone --quiet --no-local . ../second
cd ../second || exit
git fsck --strict
git rev-parse HEAD
git log --patch --find-renames | sha256sum
git blame old_argparse.py | sha256sum
git grep --threads 4 -E 'def [a-z_]+\(self' | sha256sum
git archive --format zip HEAD | sha256sum
