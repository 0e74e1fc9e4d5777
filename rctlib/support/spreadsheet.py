"""Keep text as text in CSV files that spreadsheets will open."""

import re

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Formulas; booleans; and what would be read as a number or a date and saved otherwise. 0 to 999999999 survive.
_REWRITTEN = re.compile(
    rf"\s*[=+\-@'].*|\s.*|true|false|(?!(0|[1-9]\d{{0,8}})$)(?=.*\d)([\d\s.,:/%$€£()e+-]|{_MONTH}|[ap]m)+", re.I | re.S
)


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run or rewrite."""
    return f"'{text}" if _REWRITTEN.fullmatch(text) else text
