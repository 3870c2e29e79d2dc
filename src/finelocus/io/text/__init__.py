"""Text files, plain or compressed, and the delimited tables in them."""

from finelocus.io.text.files import check_complete, check_utf8_name, plain_name, read_blocks, unreadable
from finelocus.io.text.layout import MISSING, find_separator, is_value, split_fields
from finelocus.io.text.table import TOTALS, Block, TextTable, as_numbers, open_table, read_table

__all__ = [
    "MISSING",
    "TOTALS",
    "Block",
    "TextTable",
    "as_numbers",
    "check_complete",
    "check_utf8_name",
    "find_separator",
    "is_value",
    "open_table",
    "plain_name",
    "read_blocks",
    "read_table",
    "split_fields",
    "unreadable",
]
