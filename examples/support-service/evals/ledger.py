"""Passes if the ledger holds the refunds that the row lists, and no others."""

import json
import sys
from pathlib import Path

owed = json.load(sys.stdin)["row"]["refunds"]
paid = [json.loads(line) for line in Path("ledger.jsonl").read_text().splitlines()]
if paid != owed:
    sys.exit(f"the ledger holds {paid}, and should hold {owed}")
