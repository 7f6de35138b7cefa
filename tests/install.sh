#!/usr/bin/env bash
# A newcomer's path: install from a built wheel and from a git URL, each into a clean environment outside the
# checkout, and run the README's commands there. The arguments are the Pythons to try.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$root/examples" .
export TOKENLOOM_CACHE="$work/cache"
unset PYTHONPATH

for python in "$@"; do
    for source in wheel git; do
        "$python" -m venv --clear venv
        if [ $source = wheel ]; then
            venv/bin/pip wheel -q --no-deps -w dist "$root"
            venv/bin/pip install -q dist/*.whl
        else
            venv/bin/pip install -q "git+file://$root"
        fi
        rm -rf corpus run.json
        awk '/^```/ { inside = $0 == "```sh"; next } inside' "$root/README.md" | PATH="$work/venv/bin:$PATH" bash -eu >output
        grep -q 'looms.jsonl:3' output
        test -f venv/lib/python*/site-packages/tokenloom/viewer/static/index.html
        echo "$("$python" --version), from $source: works"
    done
done
