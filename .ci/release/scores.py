"""Compares the trials of a replay with those that a release gave.

usage: scores.py STORE EXPECTED     fail unless each trial scored as it did then
       scores.py STORE              print the trials, to pin a new release
"""

import json
import sys
from pathlib import Path

KEY = ("test", "row", "model", "repeat")


def trials(store):
    for file in Path(store).glob("runs/*/*.jsonl"):
        for record in map(json.loads, file.read_bytes().splitlines()):
            if record["type"] == "trial":
                trial = {name: record.get(name) for name in (*KEY, "score", "fault")}
                trial["metrics"] = record.get("metrics", {})
                trial["calls"] = [call["score"] for call in record.get("call_scores", [])]
                yield trial


def key(trial):
    return json.dumps([trial[name] for name in KEY], ensure_ascii=False)


def differences(expected, got):
    left = {key(trial): trial for trial in expected}
    for trial in got:
        then = left.pop(key(trial), None)
        if then is None:
            yield f"{key(trial)}: a trial more than the release ran"
            continue
        # A later version may measure more.
        trial["metrics"] = {name: trial["metrics"].get(name) for name in then["metrics"]}
        for name in then:
            if trial[name] != then[name]:
                yield f"{key(trial)}: {name} was {then[name]}, and is now {trial[name]}"
    yield from (f"{missing}: did not run" for missing in left)


def main(store, pinned=None):
    got = sorted(trials(store), key=key)
    if not got:
        sys.exit(f"error: {store} holds no trial")
    if pinned is None:
        for trial in got:
            print(json.dumps(trial, separators=(",", ":")))
        return
    expected = map(json.loads, Path(pinned).read_bytes().splitlines())
    if found := list(differences(expected, got)):
        sys.exit("\n  ".join([f"error: the replay differs from {pinned}", *found]))
    print(f"{len(got)} trials scored as in {pinned}")


main(*sys.argv[1:])
