"""Empties the ledger before a trial."""

from pathlib import Path

Path("ledger.jsonl").write_text("")
