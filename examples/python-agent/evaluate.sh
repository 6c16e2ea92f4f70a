#!/bin/sh
# Evaluates agent.py as it is, after `pip install -r requirements.txt`. This replays a recording of a
# real model, granite-350m. To call a model instead: ./evaluate.sh --model ollama:NAME --record
# The expectations in cases.csv are model-labelled.
cd "$(dirname "$0")" || exit
exec evalkit run cases.csv --gate 'selection >= 1, arguments >= 1, schema >= 1' "$@" -- python3 agent.py
